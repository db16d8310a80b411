#include "common/fs/stamp.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/linux.h"
#include "common/fs/mounts.h"
#include "common/fs/paths.h"
#include "common/wire/wire.h"

/*
 * A file that changed this recently could change again within the same tick of its file system's
 * clock, which may count whole seconds and, on a network, is another machine's.
 */
#define LOCAL_SETTLING_MS (2 * KC_SECOND_MS)
#define REMOTE_SETTLING_MS KC_MINUTE_MS

/* Reproducible images give every file one made-up time: 1970, or 1980 if they come from a zip. */
#define FIRST_REAL_TIME_S ((INT64_C(11) * 365) * 24 * 60 * 60)

/* The older kind of id, like a device's number, is reused after an unmount. */
#define STATX_MOUNT (STATX_MNT_ID | STATX_MNT_ID_UNIQUE)
#define STATX_WANTED (STATX_BASIC_STATS | STATX_MOUNT)
#define OPEN_FLAGS (O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)

static int64_t to_ns(struct statx_timestamp time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + time.tv_nsec);
}

static struct kc_stamp describe(const struct statx *status)
{
    if (!S_ISREG(status->stx_mode))
        return (struct kc_stamp){.state =
                                     S_ISDIR(status->stx_mode) ? KC_FILE_FOLDER : KC_FILE_SPECIAL};
    return (struct kc_stamp){
        .state = KC_FILE_REGULAR,
        .mount = kc_statx_mount(status),
        .device = (uint64_t)status->stx_dev_major << 32 | status->stx_dev_minor,
        .inode = status->stx_ino,
        .size = status->stx_size,
        .mtime_ns = to_ns(status->stx_mtime),
        .ctime_ns = to_ns(status->stx_ctime),
    };
}

static int describe_errno(struct kc_stamp *out, const char *path)
{
    if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == ENAMETOOLONG)
        *out = (struct kc_stamp){.state = KC_FILE_ABSENT};
    else if (errno == EACCES || errno == EPERM)
        *out = (struct kc_stamp){.state = KC_FILE_UNREADABLE};
    else
        return kc_fail(KC_EIO, "cannot read %s: %m", path);
    return 0;
}

/* Whether another image, mounted in this one's place, could give the same stamp. */
static bool could_be_any_image(const struct statx *status)
{
    return !(status->stx_mask & STATX_MNT_ID_UNIQUE) &&
           status->stx_ctime.tv_sec < FIRST_REAL_TIME_S;
}

/* Stamps `path`, which is `name` within the folder `fd`, with the flags of statx(). */
static int take_stamp(struct kc_stamp *out, bool *remote, int fd, const char *name, int flags,
                      const char *path)
{
    /* The clock is read first: the file must have been at rest when it was looked at. */
    uint64_t now_ms = kc_clock_ms(CLOCK_REALTIME_COARSE);
    struct statx status;
    if (statx(fd, name, flags, STATX_WANTED, &status) < 0)
        return describe_errno(out, path);

    *out = describe(&status);
    if (out->state == KC_FILE_REGULAR) {
        *remote = kc_mount_is_remote(out->mount, out->device, path);
        int64_t rest_ms = (int64_t)now_ms - KC_MAX(out->mtime_ns, out->ctime_ns) / 1000000;
        out->settled = rest_ms > (int64_t)(*remote ? REMOTE_SETTLING_MS : LOCAL_SETTLING_MS) &&
                       !could_be_any_image(&status);
    }
    return 0;
}

static int stamp_name(struct kc_stamp *out, int folder_fd, const char *name, const char *path)
{
    bool remote = false;
    int rc = take_stamp(out, &remote, folder_fd, name, 0, path);
    if (rc < 0 || !remote)
        return rc;

    /* On a network, stat answers from a cache, which opening the file refreshes. */
    KC_CLEANUP(kc_closep) int fd = openat(folder_fd, name, OPEN_FLAGS);
    return fd < 0 ? describe_errno(out, path)
                  : take_stamp(out, &remote, fd, "", AT_EMPTY_PATH, path);
}

int kc_stamp_path(struct kc_stamp *out, const char *path)
{
    return stamp_name(out, AT_FDCWD, path, path);
}

int kc_stamp_within(struct kc_stamp *out, int folder_fd, const char *path)
{
    return stamp_name(out, folder_fd, kc_path_base(path), path);
}

bool kc_stamp_equal(const struct kc_stamp *a, const struct kc_stamp *b)
{
    return a->state == b->state && a->mount == b->mount && a->device == b->device &&
           a->inode == b->inode && a->size == b->size && a->mtime_ns == b->mtime_ns &&
           a->ctime_ns == b->ctime_ns;
}

bool kc_path_has_hard_links(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_nlink > 1;
}

int kc_stamp_read(struct kc_stamp *out, const char *path, kc_chunk_fn *consume, void *context)
{
    /* Look before opening, since opening a FIFO or a device has effects of its own. */
    bool remote = false;
    int rc = take_stamp(out, &remote, AT_FDCWD, path, 0, path);
    if (rc < 0 || out->state != KC_FILE_REGULAR)
        return rc;
    KC_CLEANUP(kc_closep) int fd = open(path, OPEN_FLAGS);
    rc = fd < 0 ? describe_errno(out, path) : take_stamp(out, &remote, fd, "", AT_EMPTY_PATH, path);
    if (rc < 0 || out->state != KC_FILE_REGULAR)
        return rc;

    KC_CLEANUP(kc_freep) char *chunk = malloc(KC_MAX_CHUNK_BYTES);
    if (!chunk)
        return kc_fail_memory();
    uint64_t total = 0;
    for (ssize_t count; (count = TEMP_FAILURE_RETRY(read(fd, chunk, KC_MAX_CHUNK_BYTES))) != 0;) {
        if (count < 0)
            return kc_fail(KC_EIO, "cannot read %s: %m", path);
        rc = consume(context, KC_SPAN(chunk, (size_t)count));
        if (rc < 0)
            return rc;
        total += (size_t)count;
    }

    /*
     * Only the file server knows of another node's edit since the open. The size check also catches
     * files such as those in /proc, whose metadata says nothing.
     */
    struct kc_stamp after;
    int sync = remote ? AT_STATX_FORCE_SYNC : 0; /* which glibc's stand-in for statx() refuses */
    rc = take_stamp(&after, &remote, fd, "", AT_EMPTY_PATH | sync, path);
    if (rc == 0 && (total != out->size || !kc_stamp_equal(out, &after)))
        out->settled = false;
    return rc;
}

struct loader {
    const char *path;
    struct kc_buffer *bytes;
    size_t limit;
    size_t loaded;
};

static int load_chunk(void *context, struct kc_span chunk)
{
    struct loader *loader = context;
    loader->loaded += chunk.size;
    if (loader->loaded > loader->limit)
        return kc_fail(KC_ELIMIT, "%s is past the limit of %zu MiB", loader->path,
                       loader->limit >> 20);
    kc_buffer_append(loader->bytes, chunk);
    return kc_buffer_check(loader->bytes);
}

int kc_stamp_load(struct kc_stamp *out, const char *path, struct kc_buffer *bytes, size_t limit)
{
    return kc_stamp_read(out, path, load_chunk, &(struct loader){path, bytes, limit, 0});
}

void kc_stamp_put(struct kc_buffer *fields, const struct kc_stamp *stamp, const char *path)
{
    size_t path_size = stamp->state == KC_FILE_REGULAR ? strlen(path) : 0;
    if (path_size > PATH_MAX) { /* only a virtual file's can be, and its stamp tells it apart */
        path += path_size - PATH_MAX;
        path_size = PATH_MAX;
    }
    char *value = kc_put_room(fields, KC_TAG_FILE, sizeof(*stamp) + path_size);
    if (value)
        memcpy(mempcpy(value, stamp, sizeof(*stamp)), path, path_size);
}

int kc_stamp_get(struct kc_stamp *out, const char **path, struct kc_span value)
{
    struct kc_stamp stamp;
    if (value.size < sizeof(stamp) || value.size > sizeof(stamp) + PATH_MAX)
        return kc_fail(KC_EPROTOCOL, "a message holds a broken file stamp");
    memcpy(&stamp, value.data, sizeof(stamp));
    if (stamp.state > KC_FILE_SPECIAL)
        return kc_fail(KC_EPROTOCOL, "a file stamp has the unknown state %u", stamp.state);
    *out = stamp;
    if (path)
        *path = value.data + sizeof(stamp);
    return 0;
}
