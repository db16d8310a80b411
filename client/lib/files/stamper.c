#include "client/lib/files/stamper.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>

#include "client/lib/files/virtual_files.h"
#include "common/fs/paths.h"

/* Opening and closing a folder costs about as much as this many walks to it. */
#define WALKS_BEFORE_OPENING 2

struct kc_stamper_folder {
    int fd;
    unsigned walks;
    bool absent;
    char path[];
};

struct cached {
    struct kc_stamp stamp;
    char path[];
};

void kc_stamp_cache_deinit(struct kc_stamp_cache *cache)
{
    kc_map_free_values(&cache->stamps);
}

void kc_stamper_deinit(struct kc_stamper *stamper)
{
    for (size_t i = 0; i < KC_COUNT(stamper->open) && stamper->open[i]; i++)
        kc_closep(&stamper->open[i]->fd);
    kc_map_free_values(&stamper->folders);
}

static struct kc_stamper_folder *find_folder(struct kc_stamper *stamper, struct kc_span path)
{
    struct kc_stamper_folder *folder = kc_map_get(&stamper->folders, path);
    if (!folder && (folder = KC_MAP_ADD(&stamper->folders, path, struct kc_stamper_folder, path)))
        folder->fd = -1;
    return folder;
}

static void open_folder(struct kc_stamper *stamper, struct kc_stamper_folder *folder)
{
    folder->walks = 0;
    folder->fd = open(folder->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    folder->absent = folder->fd < 0 && (errno == ENOENT || errno == ENOTDIR);
    if (folder->fd < 0)
        return;
    struct kc_stamper_folder **slot = &stamper->open[stamper->opened++ % KC_COUNT(stamper->open)];
    if (*slot)
        kc_closep(&(*slot)->fd);
    *slot = folder;
}

static int stamp_in_folder(struct kc_stamper *stamper, struct kc_stamp *out, const char *path)
{
    size_t size = kc_path_folder_size(path), name_size = strlen(path + size);
    bool splittable = size > 0 && name_size > 1 && size + name_size < PATH_MAX;
    struct kc_stamper_folder *folder =
        splittable ? find_folder(stamper, KC_SPAN(path, size)) : NULL;
    if (!folder)
        return kc_stamp_path(out, path);

    if (folder->fd < 0 && !folder->absent && folder->walks++ == WALKS_BEFORE_OPENING)
        open_folder(stamper, folder);
    if (folder->absent) {
        *out = (struct kc_stamp){.state = KC_FILE_ABSENT};
        return 0;
    }
    if (folder->fd >= 0 && kc_stamp_within(out, folder->fd, path) == 0)
        return 0;
    if (folder->fd >= 0) { /* another node may have replaced it, which only a walk finds out */
        kc_closep(&folder->fd);
        folder->walks = WALKS_BEFORE_OPENING + 1;
    }
    return kc_stamp_path(out, path);
}

static bool cache_get(struct kc_stamp_cache *cache, struct kc_stamp *out, struct kc_span path)
{
    pthread_mutex_lock(&cache->lock);
    const struct cached *cached = kc_map_get(&cache->stamps, path);
    if (cached)
        *out = cached->stamp;
    pthread_mutex_unlock(&cache->lock);
    return cached;
}

static void cache_put(struct kc_stamp_cache *cache, const struct kc_stamp *stamp,
                      struct kc_span path)
{
    pthread_mutex_lock(&cache->lock);
    struct cached *added = kc_map_get(&cache->stamps, path)
                               ? NULL
                               : KC_MAP_ADD(&cache->stamps, path, struct cached, path);
    if (added)
        added->stamp = *stamp;
    pthread_mutex_unlock(&cache->lock);
}

int kc_stamper_stamp(struct kc_stamper *stamper, struct kc_stamp *out, const char *path)
{
    struct kc_stamp_cache *cache = stamper->cache;
    if (kc_virtual_file_stamp(out, path) || (cache && cache_get(cache, out, kc_span_text(path))))
        return 0;
    int rc = stamp_in_folder(stamper, out, path);
    if (rc == 0 && cache)
        cache_put(cache, out, kc_span_text(path));
    return rc;
}
