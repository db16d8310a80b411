#include "daemon/nvrtc/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "common/base/buffer.h"
#include "common/base/linux.h"
#include "common/fs/mounts.h"
#include "common/fs/paths.h"

#define REPLACED (IN_MOVE_SELF | IN_DELETE_SELF | IN_ATTRIB)
#define WRITTEN (IN_MODIFY | IN_CLOSE_WRITE)
#define FILLED (IN_CREATE | IN_MOVED_TO)
#define MOST_LINKS 40

void kc_watch_init(struct kc_watch *watch)
{
    *watch = (struct kc_watch){.events_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
                               .mounts_fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC),
                               .generation = 1};
    if (watch->mounts_fd < 0)
        kc_closep(&watch->events_fd);
}

void kc_watch_deinit(struct kc_watch *watch)
{
    kc_closep(&watch->events_fd);
    kc_closep(&watch->mounts_fd);
}

static bool take_events(int fd)
{
    bool changed = false;
    _Alignas(struct inotify_event) char events[4096];
    for (ssize_t size; (size = read(fd, events, sizeof(events))) > 0;) {
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const void *)at;
            /* A folder also reports on its children, and those that matter have their own watch. */
            changed |= event->len == 0 || !(event->mask & IN_ATTRIB);
            at += sizeof(*event) + event->len;
        }
    }
    return changed;
}

uint64_t kc_watch_sync(struct kc_watch *watch)
{
    struct pollfd fds[] = {{watch->events_fd, POLLIN, 0}, {watch->mounts_fd, POLLPRI, 0}};
    int ready = poll(fds, KC_COUNT(fds), 0);
    bool changed = ready > 0 && fds[0].revents && take_events(watch->events_fd);
    watch->generation += changed || ready < 0 || fds[1].revents;
    return watch->generation;
}

static bool add(const struct kc_watch *watch, const char *path, uint32_t events)
{
    return inotify_add_watch(watch->events_fd, *path ? path : "/",
                             events | IN_DONT_FOLLOW | IN_MASK_ADD) >= 0;
}

static bool watch_absence(const struct kc_watch *watch, const char *path)
{
    KC_CLEANUP(kc_freep) char *folder = strndup(path, kc_path_folder_size(path));
    struct stat status;
    return folder && add(watch, folder, FILLED) && lstat(path, &status) < 0;
}

static bool look_locally(const char *path, struct statx *status)
{
    return statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_TYPE | STATX_MNT_ID, status) == 0 &&
           !kc_mount_is_remote(kc_statx_mount(status),
                               (uint64_t)status->stx_dev_major << 32 | status->stx_dev_minor, path);
}

/* Makes `rest` the link's target, followed by what was still to walk after the link. */
static bool enter_link(struct kc_buffer *walked, struct kc_buffer *rest, const char *remainder)
{
    char target[PATH_MAX];
    ssize_t size = readlink(walked->data, target, sizeof(target));
    if (size <= 0)
        return false;
    struct kc_buffer joined = {0};
    kc_buffer_printf(&joined, "%.*s/%s", (int)size, target, remainder);
    kc_buffer_deinit(rest);
    *rest = joined;
    kc_buffer_truncate(walked, target[0] == '/' ? 0 : kc_path_folder_size(walked->data));
    return !joined.failed;
}

/* Each step is watched before it is looked at, so no change falls between the two. */
bool kc_watch_path(const struct kc_watch *watch, const char *path)
{
    KC_BUFFER(walked);
    KC_BUFFER(rest);
    for (unsigned links = 0; *(path += strspn(path, "/"));) {
        int size = (int)strcspn(path, "/");
        kc_buffer_printf(&walked, "/%.*s", size, path);
        path += size;
        if (walked.failed)
            return false;
        if (!add(watch, walked.data, REPLACED))
            return errno == ENOTDIR || (errno == ENOENT && watch_absence(watch, walked.data));

        struct statx status;
        if (!look_locally(walked.data, &status))
            return false;
        if (S_ISREG(status.stx_mode))
            return add(watch, walked.data, WRITTEN);
        if (S_ISLNK(status.stx_mode)) {
            if (++links > MOST_LINKS || !enter_link(&walked, &rest, path))
                return false;
            path = rest.data;
        }
    }
    return true;
}
