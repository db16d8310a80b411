/* Keeping the folder within its size. Nodes that sweep at once choose the same files. */
#include <fts.h>

#include "common/base/error.h"
#include "common/fs/paths.h"
#include "daemon/remote/folder.h"

/* Drafts and leases as old as this were left by a node that died. */
#define LITTER_MS KC_HOUR_MS

enum {
    SHELF_LEVEL = 2
};

KC_DEFINE_CLEANUP(FTS *, fts_close)

struct file {
    uint64_t used_ms;
    uint64_t bytes;
    size_t path_offset;
    bool on_shelf;
};

struct survey {
    struct kc_buffer files;
    struct kc_buffer paths;
    uint64_t bytes;
};

static int earliest_first(const void *left, const void *right)
{
    const struct file *a = left, *b = right;
    return (a->used_ms > b->used_ms) - (a->used_ms < b->used_ms);
}

static void note_file(struct survey *survey, const struct kc_site *site, const FTSENT *found)
{
    struct file file = {.used_ms = kc_modified_ms(found->fts_statp),
                        .path_offset = survey->paths.size,
                        .on_shelf = found->fts_level > SHELF_LEVEL};
    bool is_object = !strchr(found->fts_name, '.');
    if (file.used_ms + (is_object ? site->retention_ms : LITTER_MS) < kc_wall_ms()) {
        unlink(found->fts_path);
    } else if (is_object) {
        uint64_t blocks = (uint64_t)found->fts_statp->st_size / KC_FOLDER_BLOCK_BYTES + 1;
        file.bytes = (blocks + file.on_shelf) * KC_FOLDER_BLOCK_BYTES;
        survey->bytes += file.bytes;
        kc_buffer_append(&survey->files, KC_SPAN_OF(file));
        kc_buffer_append(&survey->paths, KC_SPAN(found->fts_path, found->fts_pathlen + 1U));
    }
}

static void evict(struct survey *survey, struct kc_session *session)
{
    /* The margin takes what is written until the next sweep. Pins yield only to the limit. */
    uint64_t limit = session->site->max_size, low_water = limit - limit / 8;
    uint64_t pinned_ms = kc_wall_ms() + KC_MINUTE_MS;
    struct file *files = (struct file *)survey->files.data;
    size_t count = survey->files.size / sizeof(*files);
    if (count > 1)
        qsort(files, count, sizeof(*files), earliest_first);
    for (size_t i = 0; i < count; i++, kc_session_beat(session)) {
        if (survey->bytes <= (files[i].used_ms > pinned_ms ? limit : low_water))
            break;
        char *path = survey->paths.data + files[i].path_offset;
        unlink(path);
        path[kc_path_folder_size(path)] = '\0';
        if (files[i].on_shelf)
            rmdir(path);
        survey->bytes -= files[i].bytes;
    }
}

int kc_folder_sweep(struct kc_session *session)
{
    KC_BUFFER(root);
    kc_buffer_printf(&root, "%s/" KC_FOLDER_NAME, session->site->address.folder);
    KC_CLEANUP(fts_closep)
    FTS *walk = fts_open((char *[]){root.data, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (!walk)
        return kc_fail(KC_EIO, "cannot list %s: %m", kc_buffer_text(&root));

    struct survey survey = {0};
    for (FTSENT *found; (found = fts_read(walk)); kc_session_beat(session)) {
        if (found->fts_info == FTS_F)
            note_file(&survey, session->site, found);
        else if (found->fts_info == FTS_DP && found->fts_level == SHELF_LEVEL &&
                 kc_modified_ms(found->fts_statp) + LITTER_MS < kc_wall_ms())
            rmdir(found->fts_path);
    }
    int rc = survey.files.failed || survey.paths.failed ? kc_fail_memory() : 0;
    if (rc == 0)
        evict(&survey, session);
    kc_buffer_deinit(&survey.files);
    kc_buffer_deinit(&survey.paths);
    return rc;
}
