#include "client/lib/files/stamper.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>

#include "common/fs/paths.h"

/* Opening and closing a folder costs about as much as this many walks to it. */
#define WALKS_BEFORE_OPENING 2

struct kc_stamper_folder {
    int fd;
    unsigned walks;
    bool absent;
    char path[];
};

void kc_stamper_deinit(struct kc_stamper *stamper)
{
    for (size_t i = 0; i < KC_COUNT(stamper->open) && stamper->open[i]; i++)
        close(stamper->open[i]->fd);
    kc_map_free_values(&stamper->folders);
}

static struct kc_stamper_folder *find_folder(struct kc_stamper *stamper, struct kc_span path)
{
    struct kc_stamper_folder *folder = kc_map_get(&stamper->folders, path);
    if (folder || !(folder = calloc(1, sizeof(*folder) + path.size + 1)))
        return folder;
    folder->fd = -1;
    memcpy(folder->path, path.data, path.size);
    if (kc_map_put(&stamper->folders, KC_SPAN(folder->path, path.size), folder) < 0)
        free(KC_TAKE(folder));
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

int kc_stamper_stamp(struct kc_stamper *stamper, struct kc_stamp *out, const char *path)
{
    size_t size = kc_path_folder_size(path), name_size = strlen(path + size);
    bool divisible = size > 0 && name_size > 1 && size + name_size < PATH_MAX;
    struct kc_stamper_folder *folder = divisible ? find_folder(stamper, KC_SPAN(path, size)) : NULL;
    if (!folder)
        return kc_stamp_path(out, path);

    if (folder->fd < 0 && !folder->absent && folder->walks++ == WALKS_BEFORE_OPENING)
        open_folder(stamper, folder);
    if (folder->absent) {
        *out = (struct kc_stamp){.state = KC_FILE_ABSENT};
        return 0;
    }
    return folder->fd < 0 ? kc_stamp_path(out, path) : kc_stamp_within(out, folder->fd, path);
}
