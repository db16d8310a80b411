#include "daemon/nvrtc/pch_cache.h"

#include <sys/stat.h>

/* Each takes a descriptor. */
#define MOST_PCHS 64
#define MOST_UNUSED 3

void kc_shelf_init(struct kc_shelf *shelf, uv_loop_t *loop, const struct kc_config *config)
{
    *shelf = (struct kc_shelf){.loop = loop, .config = config};
    kc_list_init(&shelf->pchs);
}

static void close_cb(uv_fs_t *request)
{
    uv_fs_req_cleanup(request);
    free(request);
}

void kc_shelf_close(struct kc_shelf *shelf, int fd)
{
    uv_fs_t *request = fd < 0 ? NULL : malloc(sizeof(*request));
    if (request)
        uv_fs_close(shelf->loop, request, fd, close_cb);
    else
        kc_closep(&fd);
}

static void drop(struct kc_shelf *shelf, struct kc_pch *pch)
{
    kc_list_remove(&pch->link);
    shelf->count--;
    shelf->bytes -= pch->bytes;
    kc_shelf_close(shelf, pch->fd);
    kc_blob_unref(pch->description);
    kc_buffer_deinit(&pch->trace);
    free(pch);
}

void kc_shelf_deinit(struct kc_shelf *shelf)
{
    KC_LIST_EACH (pch, &shelf->pchs, struct kc_pch, link)
        drop(shelf, pch);
}

struct kc_digest kc_shelf_key(const struct kc_user *user, const struct kc_toolchain *toolchain,
                              uint64_t toolkit_folders, struct kc_span prelude_spec)
{
    uint64_t numbers[] = {user->uid, toolchain->serial, toolkit_folders};
    struct kc_hasher hasher;
    kc_hasher_init(&hasher);
    kc_hasher_add(&hasher, KC_SPAN_OF(numbers));
    kc_hasher_add(&hasher, prelude_spec);
    return kc_hasher_finish(&hasher);
}

static struct kc_pch *find(struct kc_shelf *shelf, const struct kc_digest *key)
{
    KC_LIST_EACH (pch, &shelf->pchs, struct kc_pch, link)
        if (kc_digest_equal(&pch->key, key))
            return pch;
    return NULL;
}

const struct kc_pch *kc_shelf_find(struct kc_shelf *shelf, const struct kc_digest *key,
                                   const struct kc_toolchain *toolchain)
{
    struct kc_pch *pch = find(shelf, key);
    if (pch && pch->epoch != kc_toolchain_pch_epoch(toolchain))
        drop(shelf, KC_TAKE(pch));
    if (pch) {
        pch->used_ms = uv_now(shelf->loop);
        kc_list_append(&shelf->pchs, &pch->link);
    }
    return pch;
}

bool kc_shelf_welcomes(struct kc_shelf *shelf, const struct kc_user *user,
                       const struct kc_digest *key)
{
    if (user->unused_pchs < MOST_UNUSED)
        return true;
    for (size_t i = 0; i < KC_COUNT(shelf->passed_over); i++)
        if (kc_digest_equal(&shelf->passed_over[i], key))
            return true;
    shelf->passed_over[shelf->passed_over_count++ % KC_COUNT(shelf->passed_over)] = *key;
    return false;
}

void kc_shelf_put(struct kc_shelf *shelf, const struct kc_digest *key,
                  const struct kc_toolchain *toolchain, int fd, struct kc_blob *description,
                  struct kc_span trace)
{
    static uint64_t serial;
    struct kc_pch *earlier = find(shelf, key);
    if (earlier)
        drop(shelf, earlier);
    struct kc_pch *pch = malloc(sizeof(*pch));
    if (!pch) {
        kc_shelf_close(shelf, fd);
        return;
    }
    *pch = (struct kc_pch){.key = *key,
                           .serial = ++serial,
                           .epoch = kc_toolchain_pch_epoch(toolchain),
                           .fd = fd,
                           .description = description ? kc_blob_ref(description) : NULL,
                           .used_ms = uv_now(shelf->loop)};
    kc_buffer_append(&pch->trace, trace);
    struct stat file;
    pch->bytes = pch->trace.capacity + kc_blob_span(description).size +
                 (fstat(fd, &file) == 0 ? (uint64_t)file.st_size : 0);
    kc_list_append(&shelf->pchs, &pch->link);
    shelf->count++;
    shelf->bytes += pch->bytes;
    if (pch->trace.failed)
        drop(shelf, pch);
    kc_shelf_trim(shelf);
}

void kc_shelf_trim(struct kc_shelf *shelf)
{
    KC_LIST_EACH (pch, &shelf->pchs, struct kc_pch, link) {
        if (shelf->bytes <= shelf->config->build_pch_memory && shelf->count <= MOST_PCHS &&
            uv_now(shelf->loop) - pch->used_ms <= KC_FORKER_IDLE_MS)
            return;
        drop(shelf, pch);
    }
}
