#include "daemon/server/home_store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/fs/mounts.h"
#include "common/fs/private_folder.h"
#include "common/fs/stamp.h"
#include "daemon/store/database.h"

#define LOG_FILE KC_STORE_FILE "-wal"
#define COPY_FILE KC_STORE_FILE ".new"
#define COPY_MS (30 * KC_SECOND_MS) /* a client is waiting */
#define PIECE_BYTES ((size_t)4 << 20)

void kc_home_store_find(struct kc_buffer *out, const char *folder)
{
    KC_BUFFER(home);
    KC_BUFFER(usual);
    struct stat status;
    const char *named = getenv("KERNCACHE_DIR");
    if (!(named && *named) && kc_xdg_path(&home, "XDG_CACHE_HOME", ".cache", "") &&
        kc_path_locality(home.data) == KC_MAYBE_NETWORKED && lstat(home.data, &status) == 0 &&
        status.st_uid == geteuid() && !(status.st_mode & 0022) && kc_private_folder_find(&usual) &&
        strcmp(usual.data, folder) == 0)
        *out = kc_buffer_move(&home);
}

static int copy_file(const char *path, int folder_fd, const char *name, uint64_t deadline_ms)
{
    KC_CLEANUP(kc_closep) int from = open(path, O_RDONLY | O_CLOEXEC);
    KC_CLEANUP(kc_closep)
    int to =
        from < 0 ? -1 : openat(folder_fd, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    for (ssize_t count; (count = to < 0 ? -1 : sendfile(to, from, NULL, PIECE_BYTES)) != 0;) {
        if (count < 0)
            return kc_fail(KC_EIO, "%m");
        if (kc_now_ms() > deadline_ms)
            return kc_fail(KC_ETIMEOUT, "it takes too long");
    }
    return 0;
}

static bool is_unchanged(const char *path, const struct kc_stamp *before)
{
    struct kc_stamp now;
    return kc_stamp_path(&now, path) == 0 && kc_stamp_equal(&now, before);
}

/* The database gets its name last, so a daemon that is killed leaves no store. */
static int copy_store(const char *store, const char *log, int folder_fd)
{
    struct kc_stamp store_stamp, log_stamp;
    int rc = kc_stamp_path(&store_stamp, store);
    if (rc < 0 || store_stamp.state != KC_FILE_REGULAR || (rc = kc_stamp_path(&log_stamp, log)) < 0)
        return rc;
    struct statvfs disk;
    if (fstatvfs(folder_fd, &disk) < 0 ||
        store_stamp.size + log_stamp.size > disk.f_bavail * disk.f_frsize / 2)
        return kc_fail(KC_ELIMIT, "it would take over half of the free space");

    uint64_t deadline_ms = kc_now_ms() + COPY_MS;
    unlinkat(folder_fd, LOG_FILE, 0);
    if ((rc = copy_file(store, folder_fd, COPY_FILE, deadline_ms)) < 0 ||
        (log_stamp.size > 0 && (rc = copy_file(log, folder_fd, LOG_FILE, deadline_ms)) < 0))
        return rc;
    if (!is_unchanged(store, &store_stamp) || !is_unchanged(log, &log_stamp))
        return kc_fail(KC_EIO, "another daemon is writing to it");
    return renameat(folder_fd, COPY_FILE, folder_fd, KC_STORE_FILE) < 0 ? kc_fail(KC_EIO, "%m") : 0;
}

int kc_home_store_copy(const char *home_folder, int folder_fd)
{
    if (faccessat(folder_fd, KC_STORE_FILE, F_OK, 0) == 0 || errno != ENOENT)
        return 0;
    KC_BUFFER(store);
    KC_BUFFER(log);
    kc_buffer_printf(&store, "%s/" KC_STORE_FILE, home_folder);
    kc_buffer_printf(&log, "%s/" LOG_FILE, home_folder);
    int rc =
        store.failed || log.failed ? kc_fail_memory() : copy_store(store.data, log.data, folder_fd);
    if (rc < 0) {
        unlinkat(folder_fd, COPY_FILE, 0);
        unlinkat(folder_fd, LOG_FILE, 0);
    }
    return rc;
}
