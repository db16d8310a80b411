#include "client/lib/command/scratch.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>

#include "client/lib/base/output_file.h"
#include "client/lib/base/process.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

static int make_folder(struct kc_buffer *out, const char *parent, const char *name)
{
    kc_buffer_printf(out, "%s/%s", parent, name);
    if (out->failed)
        return kc_fail_memory();
    return mkdir(out->data, 0700) == 0 ? 0 : kc_fail(KC_EIO, "cannot make %s: %m", out->data);
}

int kc_scratch_init(struct kc_scratch *scratch, const char *parent)
{
    /* Like a compiler, it does without an unusable TMPDIR. A colon would split a search path. */
    char real[PATH_MAX];
    const char *given = parent ? parent : secure_getenv("TMPDIR");
    bool is_usable = given && realpath(given, real) && !strchr(real, ':') && !access(real, W_OK);
    KC_BUFFER(root);
    kc_buffer_printf(&root, "%s/%sscratch-XXXXXX", is_usable ? real : "/tmp",
                     is_usable && parent ? "" : "kerncache-");
    if (root.failed || !mkdtemp(root.data))
        return kc_fail(KC_EIO, "cannot make a folder at %s: %m", kc_buffer_text(&root));
    scratch->root = kc_buffer_move(&root);

    int rc = make_folder(&scratch->files, scratch->root.data, "files");
    if (rc == 0)
        rc = make_folder(&scratch->working, scratch->root.data, "working");
    for (enum kc_search search = 0; search < KC_SEARCH_COUNT && rc == 0; search++)
        rc = make_folder(&scratch->first[search], scratch->root.data, kc_search_variable(search));
    return rc;
}

static int remove_file(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

void kc_remove_tree(const char *path)
{
    nftw(path, remove_file, 16, FTW_DEPTH | FTW_PHYS);
}

static void *remove_folder(void *path)
{
    rmdir(path);
    return NULL;
}

/* A disk that discards each freed block takes milliseconds over a folder, but does many at once. */
static void remove_folders(const struct kc_scratch *scratch)
{
    char *paths[KC_SEARCH_COUNT + 2] = {scratch->files.data, scratch->working.data};
    for (size_t i = 0; i < KC_SEARCH_COUNT; i++)
        paths[2 + i] = scratch->first[i].data;
    pthread_t threads[KC_COUNT(paths)];
    size_t count = 0;
    while (count < KC_COUNT(paths) && paths[count] &&
           kc_process_start_thread(&threads[count], remove_folder, paths[count]) == 0)
        count++;
    while (count > 0)
        pthread_join(threads[--count], NULL);
    kc_remove_tree(scratch->root.data);
}

void kc_scratch_deinit(struct kc_scratch *scratch)
{
    if (scratch->root.size > 0)
        remove_folders(scratch);
    kc_buffer_deinit(&scratch->root);
    kc_buffer_deinit(&scratch->files);
    kc_buffer_deinit(&scratch->working);
    for (size_t i = 0; i < KC_SEARCH_COUNT; i++)
        kc_buffer_deinit(&scratch->first[i]);
}

int kc_scratch_write(const struct kc_scratch *scratch, const char *name, struct kc_span bytes)
{
    KC_BUFFER(path);
    kc_buffer_printf(&path, "%s/%s", scratch->files.data, name);
    KC_CLEANUP(kc_freep)
    char *folder = path.failed ? NULL : strndup(path.data, kc_path_folder_size(path.data));
    int rc = folder ? kc_path_make_folders(folder, 0700) : kc_fail_memory();
    return rc < 0 ? rc : kc_output_file_write(path.data, bytes, false);
}
