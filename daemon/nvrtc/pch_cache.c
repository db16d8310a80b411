#include "daemon/nvrtc/pch_cache.h"

#include <sys/stat.h>

/* Each takes a descriptor. */
#define MOST_PCHS 64
#define MOST_UNUSED 3

void kc_pch_cache_init(struct kc_pch_cache *cache, uv_loop_t *loop, const struct kc_config *config)
{
    *cache = (struct kc_pch_cache){.loop = loop, .config = config};
    kc_list_init(&cache->pchs);
}

static void close_cb(uv_fs_t *request)
{
    uv_fs_req_cleanup(request);
    free(request);
}

void kc_pch_cache_close(struct kc_pch_cache *cache, int fd)
{
    uv_fs_t *request = fd < 0 ? NULL : malloc(sizeof(*request));
    if (request)
        uv_fs_close(cache->loop, request, fd, close_cb);
    else
        kc_closep(&fd);
}

static void drop(struct kc_pch_cache *cache, struct kc_pch *pch)
{
    kc_list_remove(&pch->link);
    cache->count--;
    cache->bytes -= pch->bytes;
    kc_pch_cache_close(cache, pch->fd);
    kc_blob_unref(pch->description);
    kc_buffer_deinit(&pch->trace);
    free(pch);
}

void kc_pch_cache_deinit(struct kc_pch_cache *cache)
{
    KC_LIST_EACH (pch, &cache->pchs, struct kc_pch, link)
        drop(cache, pch);
}

struct kc_digest kc_pch_key(const struct kc_user *user, const struct kc_toolchain *toolchain,
                            uint64_t toolkit_folders, struct kc_span prelude_spec)
{
    uint64_t numbers[] = {user->uid, toolchain->serial, toolkit_folders};
    struct kc_hasher hasher;
    kc_hasher_init(&hasher);
    kc_hasher_add(&hasher, KC_SPAN_OF(numbers));
    kc_hasher_add(&hasher, prelude_spec);
    return kc_hasher_finish(&hasher);
}

static struct kc_pch *find(struct kc_pch_cache *cache, const struct kc_digest *key)
{
    KC_LIST_EACH (pch, &cache->pchs, struct kc_pch, link)
        if (kc_digest_equal(&pch->key, key))
            return pch;
    return NULL;
}

const struct kc_pch *kc_pch_cache_find(struct kc_pch_cache *cache, const struct kc_digest *key,
                                       const struct kc_toolchain *toolchain)
{
    struct kc_pch *pch = find(cache, key);
    if (pch && pch->epoch != kc_toolchain_pch_epoch(toolchain))
        drop(cache, KC_TAKE(pch));
    if (pch) {
        pch->used_ms = uv_now(cache->loop);
        kc_list_append(&cache->pchs, &pch->link);
    }
    return pch;
}

bool kc_pch_cache_admits(struct kc_pch_cache *cache, const struct kc_user *user,
                         const struct kc_digest *key)
{
    if (user->unused_pchs < MOST_UNUSED)
        return true;
    for (size_t i = 0; i < KC_COUNT(cache->refused); i++)
        if (kc_digest_equal(&cache->refused[i], key))
            return true;
    cache->refused[cache->refused_count++ % KC_COUNT(cache->refused)] = *key;
    return false;
}

void kc_pch_cache_put(struct kc_pch_cache *cache, const struct kc_digest *key,
                      const struct kc_toolchain *toolchain, int fd, struct kc_blob *description,
                      struct kc_span trace)
{
    static uint64_t serial;
    struct kc_pch *earlier = find(cache, key);
    if (earlier)
        drop(cache, earlier);
    struct kc_pch *pch = malloc(sizeof(*pch));
    if (!pch) {
        kc_pch_cache_close(cache, fd);
        return;
    }
    *pch = (struct kc_pch){.key = *key,
                           .serial = ++serial,
                           .epoch = kc_toolchain_pch_epoch(toolchain),
                           .fd = fd,
                           .description = description ? kc_blob_ref(description) : NULL,
                           .used_ms = uv_now(cache->loop)};
    kc_buffer_append(&pch->trace, trace);
    struct stat file;
    pch->bytes = pch->trace.capacity + kc_blob_span(description).size +
                 (fstat(fd, &file) == 0 ? (uint64_t)file.st_size : 0);
    kc_list_append(&cache->pchs, &pch->link);
    cache->count++;
    cache->bytes += pch->bytes;
    if (pch->trace.failed)
        drop(cache, pch);
    kc_pch_cache_trim(cache);
}

void kc_pch_cache_trim(struct kc_pch_cache *cache)
{
    KC_LIST_EACH (pch, &cache->pchs, struct kc_pch, link) {
        if (cache->bytes <= cache->config->build_pch_memory && cache->count <= MOST_PCHS &&
            uv_now(cache->loop) - pch->used_ms <= KC_ZYGOTE_IDLE_MS)
            return;
        drop(cache, pch);
    }
}
