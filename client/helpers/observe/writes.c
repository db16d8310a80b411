#include "client/helpers/observe/writes.h"

#include <sys/stat.h>

#include "client/helpers/observe/inputs.h"
#include "client/helpers/observe/packets.h"
#include "client/helpers/observe/paths.h"
#include "common/base/map.h"
#include "common/fs/paths.h"

struct file {
    struct stat before; /* zeroed if it was absent */
    unsigned tried;     /* a bit for each enum kc_write */
    bool is_output;
    bool is_deferred_input;
    bool is_replaced; /* nothing is left of what was there */
    char path[];      /* with no link among its folders */
};

static struct kc_map files;
static struct kc_map base_names; /* of those files, which spares resolving every path */

static struct stat status_of(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 ? status : (struct stat){0};
}

static bool has_tried(const struct file *file, enum kc_write write)
{
    return file->tried >> write & 1;
}

static bool is_log(const struct file *file)
{
    return file->tried == 1U << KC_WRITE_APPEND;
}

/* Updates `is_replaced`, and tells whether the file differs from what was there. */
static bool has_changed(struct file *file)
{
    struct stat now = status_of(file->path);
    bool is_other = now.st_ino != file->before.st_ino;
    bool differs = is_other || now.st_size != file->before.st_size ||
                   memcmp(&now.st_ctim, &file->before.st_ctim, sizeof(now.st_ctim)) != 0;
    if (file->tried && !is_log(file))
        file->is_replaced |= is_other || (differs && has_tried(file, KC_WRITE_TRUNCATE));
    return differs;
}

static struct file *find(const char *path)
{
    if (!kc_map_get(&base_names, kc_span_text(kc_path_base(path))))
        return NULL;
    KC_BUFFER(real);
    kc_paths_resolve(&real, path, NULL, false);
    return kc_map_get(&files, kc_buffer_span(&real));
}

/* NULL for a path in the scratch folder, or a device's. */
static struct file *find_or_add(const char *path, bool follows_last)
{
    KC_BUFFER(real);
    kc_paths_resolve(&real, path, NULL, follows_last);
    struct file *file = kc_map_get(&files, kc_buffer_span(&real));
    if (file || kc_paths_is_volatile(real.data))
        return file;

    if (!(file = calloc(1, sizeof(*file) + real.size + 1)))
        _exit(EXIT_FAILURE);
    memcpy(file->path, real.data, real.size);
    file->before = status_of(file->path);
    if (kc_map_put(&files, kc_span_text(file->path), file) < 0 ||
        kc_map_put(&base_names, kc_span_text(kc_path_base(file->path)), file) < 0)
        _exit(EXIT_FAILURE);
    return file;
}

void kc_writes_add_output(const char *path)
{
    struct file *file = find_or_add(path, false);
    if (file)
        file->is_output = true;
}

void kc_writes_add(const char *path, enum kc_write write)
{
    struct file *file = find_or_add(path, write != KC_WRITE_REPLACE);
    if (!file)
        return;
    has_changed(file); /* as the inode of a removed file may go to the next one */
    file->tried |= 1U << write;
}

enum kc_origin kc_writes_origin(const char *path)
{
    struct file *file = find(path);
    if (!file)
        return KC_ORIGIN_INPUT;
    bool changed = has_changed(file);
    if (file->is_replaced)
        return KC_ORIGIN_OWN;
    if (changed && file->tried && S_ISREG(status_of(file->path).st_mode))
        return KC_ORIGIN_MIXED;
    return file->is_output ? KC_ORIGIN_OUTPUT : KC_ORIGIN_INPUT;
}

void kc_writes_defer_input(const char *path)
{
    struct file *file = find_or_add(path, false);
    if (file)
        file->is_deferred_input = true;
}

static bool is_file_or_link(mode_t mode)
{
    return S_ISREG(mode) || S_ISLNK(mode);
}

static bool is_written(struct file *file)
{
    if (!file->tried || is_log(file) ||
        !(is_file_or_link(file->before.st_mode) || is_file_or_link(status_of(file->path).st_mode)))
        return false;
    /* A file that is written twice within a tick of the clock may look as it did. */
    return has_changed(file) || file->is_replaced ||
           (has_tried(file, KC_WRITE_TRUNCATE) && access(file->path, W_OK) == 0);
}

void kc_writes_finish(bool lists_writes)
{
    KC_MAP_EACH (file, &files, struct file) {
        has_changed(file);
        if (file->is_deferred_input && !file->is_replaced)
            kc_inputs_add(file->path);
        if (lists_writes && is_written(file))
            kc_packet_send(KC_OBSERVE_WRITTEN, file->path);
    }
}
