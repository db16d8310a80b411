#include "daemon/backends/folder_sweep.h"

#include <errno.h>
#include <fts.h>

#include "common/base/error.h"
#include "common/fs/paths.h"
#include "daemon/backends/folder_layout.h"
#include "daemon/backends/folder_root.h"

/* Temporary files and leases as old as this were left by a node that died. */
#define STALE_MS KC_HOUR_MS

/* What a file takes at least, however small it is. */
#define BLOCK_BYTES 4096

#define INDEX_LEVEL 2

KC_DEFINE_CLEANUP(FTS *, fts_close)

struct file {
    uint64_t used_ms;
    uint64_t bytes;
    size_t path_offset;
    bool in_index;
};

struct inventory {
    struct kc_buffer files;
    struct kc_buffer paths;
    uint64_t bytes;
    uint64_t now_ms;
};

static int earliest_first(const void *left, const void *right)
{
    const struct file *a = left, *b = right;
    return (a->used_ms > b->used_ms) - (a->used_ms < b->used_ms);
}

static bool is_object(const FTSENT *found)
{
    return !strchr(found->fts_name, '.');
}

static uint64_t bytes_of(const FTSENT *found)
{
    uint64_t blocks = (uint64_t)found->fts_statp->st_size / BLOCK_BYTES + 1;
    return (blocks + (found->fts_level > INDEX_LEVEL)) * BLOCK_BYTES;
}

static void add_file(struct inventory *inventory, const struct kc_endpoint *endpoint,
                     const FTSENT *found)
{
    struct file file = {.used_ms = kc_modified_ms(found->fts_statp),
                        .path_offset = inventory->paths.size,
                        .in_index = found->fts_level > INDEX_LEVEL};
    if (file.used_ms + (is_object(found) ? endpoint->retention_ms : STALE_MS) < inventory->now_ms) {
        unlink(found->fts_path);
    } else if (is_object(found)) {
        file.bytes = bytes_of(found);
        inventory->bytes += file.bytes;
        kc_buffer_append(&inventory->files, KC_SPAN_OF(file));
        kc_buffer_append(&inventory->paths, KC_SPAN(found->fts_path, found->fts_pathlen + 1U));
    }
}

static void evict(struct inventory *inventory, struct kc_session *session)
{
    struct file *files = (struct file *)inventory->files.data;
    size_t count = inventory->files.size / sizeof(*files);
    if (count > 1)
        qsort(files, count, sizeof(*files), earliest_first);
    for (size_t i = 0; i < count; i++, kc_session_mark_alive(session)) {
        if (!kc_session_evicts(session, inventory->bytes, files[i].used_ms, inventory->now_ms))
            break;
        char *path = inventory->paths.data + files[i].path_offset;
        unlink(path);
        path[kc_path_folder_size(path)] = '\0';
        if (files[i].in_index)
            rmdir(path);
        inventory->bytes -= files[i].bytes;
    }
}

static FTS *start_walk(const struct kc_session *session)
{
    KC_BUFFER(root);
    kc_buffer_printf(&root, "%s/" KC_TIER_ROOT, session->endpoint->address.folder);
    FTS *walk = fts_open((char *[]){root.data, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (!walk)
        kc_error_set("cannot list %s: %m", kc_buffer_text(&root));
    return walk;
}

int kc_folder_sweep(struct kc_session *session)
{
    KC_CLEANUP(fts_closep) FTS *walk = start_walk(session);
    if (!walk)
        return KC_EIO;

    struct inventory inventory = {.now_ms = kc_folder_now_ms(session->endpoint->address.folder)};
    for (FTSENT *found; (found = fts_read(walk)); kc_session_mark_alive(session)) {
        if (found->fts_info == FTS_F)
            add_file(&inventory, session->endpoint, found);
        else if (found->fts_info == FTS_DP && found->fts_level == INDEX_LEVEL &&
                 kc_modified_ms(found->fts_statp) + STALE_MS < inventory.now_ms)
            rmdir(found->fts_path);
    }
    int rc = inventory.files.failed || inventory.paths.failed ? kc_fail_memory() : 0;
    if (rc == 0)
        evict(&inventory, session);
    kc_buffer_deinit(&inventory.files);
    kc_buffer_deinit(&inventory.paths);
    return rc;
}

int kc_folder_measure(struct kc_session *session, bool purging, struct kc_tier_usage *usage)
{
    KC_CLEANUP(fts_closep) FTS *walk = start_walk(session);
    if (!walk)
        return KC_EIO;
    int rc = 0;
    for (FTSENT *found; (found = fts_read(walk)); kc_session_mark_alive(session)) {
        int error = found->fts_info == FTS_DNR || found->fts_info == FTS_NS ? found->fts_errno : 0;
        if (found->fts_info == FTS_F && is_object(found)) {
            usage->objects++;
            usage->bytes += bytes_of(found);
            error = purging && unlink(found->fts_path) < 0 ? errno : 0;
        } else if (purging && found->fts_info == FTS_DP && found->fts_level == INDEX_LEVEL) {
            rmdir(found->fts_path);
        }
        if (error && error != ENOENT && error != ESTALE) /* which another node has removed */
            rc = kc_fail(KC_EIO, "cannot %s %s: %s", purging ? "remove" : "read", found->fts_path,
                         strerror(error));
    }
    return rc;
}
