#include "client/lib/command/precompiled_folder.h"

#include <dirent.h>
#include <fts.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "client/lib/command/scratch.h"
#include "common/base/clock.h"
#include "common/fs/paths.h"
#include "common/fs/private_folder.h"

#define NAME "/precompiled"
#define FREE_BYTES_NEEDED ((uint64_t)4 << 30)

int kc_precompiled_folder(struct kc_buffer *out)
{
    int rc = kc_private_folder(out);
    kc_buffer_append(out, kc_span_text(NAME));
    return rc < 0 ? rc : kc_buffer_check(out);
}

/* Adds the paths of the headers' folders, and of the scratch folders in which they are made. */
static void list(struct kc_words *out, const char *folder)
{
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (kc_word_matches(entry->d_name, KC_PRECOMPILED_PREFIX "* scratch-*"))
            kc_words_printf(out, "%s/%s", folder, entry->d_name);
    if (listing)
        closedir(listing);
}

static void list_existing(struct kc_words *out)
{
    KC_BUFFER(folder);
    bool exists = kc_private_folder_find(&folder);
    kc_buffer_append(&folder, kc_span_text(NAME));
    if (exists && !folder.failed)
        list(out, folder.data);
}

static uint64_t tree_bytes(const char *path)
{
    uint64_t bytes = 0;
    FTS *tree = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (const FTSENT *file; tree && (file = fts_read(tree));)
        if (file->fts_info == FTS_F)
            bytes += (uint64_t)file->fts_statp->st_size;
    if (tree)
        fts_close(tree);
    return bytes;
}

static uint64_t idle_ms_of(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return UINT64_MAX;
    uint64_t used_ms = (uint64_t)status.st_mtime * 1000 + status.st_mtim.tv_nsec / 1000000;
    uint64_t now_ms = kc_wall_ms();
    return now_ms - KC_MIN(used_ms, now_ms);
}

uint64_t kc_precompiled_bytes(void)
{
    KC_WORDS(paths);
    list_existing(&paths);
    uint64_t bytes = 0;
    KC_WORDS_EACH (path, &paths)
        bytes += tree_bytes(path);
    return bytes;
}

uint64_t kc_precompiled_remove(uint64_t idle_ms)
{
    KC_WORDS(paths);
    list_existing(&paths);
    uint64_t bytes = 0;
    KC_WORDS_EACH (path, &paths) {
        if (idle_ms_of(path) >= idle_ms) {
            bytes += tree_bytes(path);
            kc_remove_tree(path);
        }
    }
    return bytes;
}

bool kc_precompiled_make_room(const char *folder)
{
    KC_WORDS(paths);
    list(&paths, folder);
    const char *kept = NULL;
    KC_WORDS_EACH (path, &paths)
        if (kc_text_after(kc_path_base(path), KC_PRECOMPILED_PREFIX) &&
            (!kept || idle_ms_of(path) < idle_ms_of(kept)))
            kept = path;
    KC_WORDS_EACH (path, &paths)
        if (path != kept)
            kc_remove_tree(path);

    struct statvfs disk;
    return statvfs(folder, &disk) == 0 && disk.f_bavail * disk.f_frsize >= FREE_BYTES_NEEDED;
}
