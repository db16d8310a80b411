#include "client/cli/warm/written.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

#include "client/cli/manifest/json.h"
#include "common/base/error.h"
#include "common/base/map.h"
#include "common/fs/paths.h"
#include "common/fs/stamp.h"
#include "common/wire/protocol.h"

struct made {
    struct made *earlier;
    json_t *text; /* NULL for a folder */
    struct kc_stamp stamp;
    size_t users;
    char path[];
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t released = PTHREAD_COND_INITIALIZER;
static struct kc_map by_path;
static struct made *latest;
static const char *only_folder;

void kc_written_confine(const char *folder)
{
    only_folder = folder;
}

bool kc_written_may_make(const char *path)
{
    return !only_folder || kc_path_within(path, only_folder);
}

static struct made *find(const json_t *file)
{
    KC_BUFFER(path);
    kc_json_get_bytes(&path, json_object_get(file, "file"));
    return kc_map_get(&by_path, kc_buffer_span(&path));
}

static int remember(const char *path, json_t *text)
{
    struct made *made = calloc(1, sizeof(*made) + strlen(path) + 1);
    if (!made)
        return kc_fail_memory();
    memcpy(made->path, path, strlen(path) + 1);
    made->text = json_incref(text);
    kc_stamp_path(&made->stamp, path);
    made->earlier = latest;
    latest = made;
    return kc_map_put(&by_path, kc_span_text(made->path), made);
}

/* The job may have started meanwhile, and written the file for itself. */
static void remove_made(const struct made *made)
{
    struct kc_stamp now;
    if (!made->text)
        rmdir(made->path);
    else if (kc_stamp_path(&now, made->path) == 0 && kc_stamp_equal(&now, &made->stamp))
        unlink(made->path);
}

static int make_folders(char *path)
{
    int rc = 0;
    for (char *slash = path; rc == 0 && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        if (kc_written_may_make(path) && mkdir(path, 0700) == 0)
            rc = remember(path, NULL);
    }
    return rc;
}

static int compare(const char *path, struct kc_span text)
{
    KC_BUFFER(present);
    struct kc_stamp stamp;
    int rc = kc_stamp_load(&stamp, path, &present, KC_MAX_ARTIFACT_BYTES);
    if (rc == 0 && !kc_span_equal(kc_buffer_span(&present), text))
        return kc_fail(KC_EINVAL, "%s is not as the job wrote it; move it away, or record anew",
                       path);
    return rc;
}

static int restore(const json_t *file)
{
    json_t *value = json_object_get(file, "text");
    struct made *made = find(file);
    if (made && json_equal(made->text, value))
        return 0;
    if (made)
        remove_made(made);

    KC_BUFFER(path);
    KC_BUFFER(text);
    kc_json_get_bytes(&path, json_object_get(file, "file"));
    kc_json_get_bytes(&text, value);
    int rc = path.failed || text.failed ? kc_fail_memory() : make_folders(path.data);
    if (rc < 0)
        return rc;
    if (!kc_written_may_make(path.data))
        return access(path.data, F_OK) == 0
                   ? compare(path.data, kc_buffer_span(&text))
                   : kc_fail(KC_EINVAL, "the job has yet to write %s", path.data);
    FILE *stream = fopen(path.data, "wxe");
    if (!stream && errno == EEXIST)
        return compare(path.data, kc_buffer_span(&text));
    if (!stream)
        return kc_fail(KC_EINVAL, "cannot put back %s, which the job wrote: %m", path.data);

    bool is_whole = fwrite(kc_buffer_text(&text), 1, text.size, stream) == text.size;
    if (fclose(stream) != 0 || !is_whole) {
        kc_error_set("cannot put back %s, which the job wrote: %m", path.data);
        unlink(path.data);
        return KC_EIO;
    }
    return remember(path.data, value);
}

static bool conflicts(const json_t *files)
{
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        const struct made *made = find(file);
        if (made && made->users && !json_equal(made->text, json_object_get(file, "text")))
            return true;
    }
    return false;
}

static void count_users(const json_t *files, int change)
{
    for (size_t i = 0; i < json_array_size(files); i++) {
        struct made *made = find(json_array_get(files, i));
        if (made)
            made->users += change;
    }
}

/* Even an empty one counts otherwise than one that is missing. */
static int restore_folders(const json_t *list)
{
    KC_WORDS(folders);
    kc_json_get_words(&folders, list);
    int rc = folders.failed ? kc_fail_memory() : 0;
    for (size_t i = 0; i < folders.count && rc == 0; i++) {
        KC_BUFFER(path);
        kc_buffer_printf(&path, "%s/", folders.items[i]);
        rc = path.failed ? kc_fail_memory() : make_folders(path.data);
    }
    return rc;
}

int kc_written_acquire(const json_t *files, const json_t *folders)
{
    pthread_mutex_lock(&mutex);
    while (conflicts(files))
        pthread_cond_wait(&released, &mutex);
    int rc = restore_folders(folders);
    for (size_t i = 0; i < json_array_size(files) && rc == 0; i++)
        rc = restore(json_array_get(files, i));
    if (rc == 0)
        count_users(files, 1);
    pthread_mutex_unlock(&mutex);
    return rc;
}

void kc_written_release(const json_t *files)
{
    pthread_mutex_lock(&mutex);
    count_users(files, -1);
    pthread_cond_broadcast(&released);
    pthread_mutex_unlock(&mutex);
}

void kc_written_remove_all(void)
{
    pthread_mutex_lock(&mutex);
    kc_map_deinit(&by_path);
    while (latest) {
        struct made *made = latest;
        latest = made->earlier;
        remove_made(made);
        json_decref(made->text);
        free(made);
    }
    pthread_mutex_unlock(&mutex);
}
