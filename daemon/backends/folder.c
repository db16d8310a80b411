#include "daemon/backends/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <sys/random.h>

#include "common/base/error.h"
#include "daemon/backends/folder_layout.h"
#include "daemon/backends/folder_root.h"
#include "daemon/backends/folder_sweep.h"

#define OPEN_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)

#define MAX_LEASE_NUMBER 100

KC_DEFINE_CLEANUP(DIR *, closedir)

/* Returned by value. It has room for the longest folder, so only the kernel refuses a long one. */
struct path {
    char text[PATH_MAX + 256];
};

static struct path path_of(const struct kc_session *session, const struct kc_digest *first,
                           const char *second)
{
    struct path path;
    struct kc_hex hex = kc_digest_hex(first);
    snprintf(path.text, sizeof(path.text), "%s/" KC_TIER_ROOT "/%.2s/%s%s%.64s",
             session->endpoint->address.folder, hex.text, hex.text, second ? "/" : "",
             second ? second : "");
    return path;
}

static struct path object_path(const struct kc_session *session, struct kc_location location)
{
    return location.index ? path_of(session, location.index, kc_digest_hex(&location.name).text)
                          : path_of(session, &location.name, NULL);
}

static int fail_file(const char *action, const struct path *path)
{
    /* NFS says ESTALE for a file that another node has removed. */
    int code = errno == ENOENT || errno == ESTALE ? KC_ENOENT : KC_EIO;
    return kc_fail(code, "cannot %s %s: %m", action, path->text);
}

static uint64_t now_ms(const struct kc_session *session)
{
    return kc_folder_now_ms(session->endpoint->address.folder);
}

/*
 * NFS remembers a name as absent until its folder is opened. Believing that would have this node
 * remove an entry that another has just written.
 */
static int open_object(const struct kc_session *session, const struct path *path)
{
    int fd = open(path->text, O_RDONLY | OPEN_FLAGS);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    struct path folder = *path;
    char *slash = folder.text + strlen(session->endpoint->address.folder);
    for (; slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        kc_closep(&(int){open(folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC)});
        *slash = '/';
    }
    return open(path->text, O_RDONLY | OPEN_FLAGS);
}

static int ping(struct kc_session *session)
{
    return kc_folder_make_root(session->endpoint->address.folder, session->endpoint->in_home);
}

/* Before a write. Looking at the mounts is slow, so that is done at first and after a loss. */
static int prepare_root(struct kc_session *session)
{
    static atomic_bool prepared;
    struct path path;
    snprintf(path.text, sizeof(path.text), "%s/" KC_TIER_ROOT, session->endpoint->address.folder);
    int rc = prepared && access(path.text, F_OK) == 0 ? 0 : ping(session);
    prepared = rc == 0;
    return rc;
}

/* Whatever the umask, all that is made is as open as the tier's folder, so a group can share it. */
static int create_file(const struct kc_session *session, const struct path *path)
{
    const char *root = session->endpoint->address.folder;
    struct stat status;
    if (stat(root, &status) < 0)
        return -1;
    const mode_t mode = status.st_mode & (S_ISGID | S_IRWXU | S_IRWXG);
    const int flags = O_WRONLY | O_CREAT | O_EXCL | OPEN_FLAGS;

    int fd = open(path->text, flags, 0600);
    if (fd < 0 && errno == ENOENT) {
        struct path folder = *path;
        for (char *slash = folder.text + strlen(root); (slash = strchr(slash + 1, '/'));) {
            *slash = '\0';
            if (mkdir(folder.text, mode) == 0)
                chmod(folder.text, mode);
            else if (errno != EEXIST)
                return -1;
            *slash = '/';
        }
        fd = open(path->text, flags, 0600);
    }
    if (fd >= 0)
        fchmod(fd, mode & DEFFILEMODE);
    return fd;
}

static bool write_all(int fd, struct kc_span rest)
{
    for (ssize_t size; rest.size > 0; rest = kc_span_skip(rest, (size_t)size))
        if ((size = write(fd, rest.data, rest.size)) < 0)
            return false;
    return true;
}

/* There is no fsync(): a file that a crash tears fails to decrypt, and is built again. */
static int put(struct kc_session *session, struct kc_location location, struct kc_span bytes)
{
    int rc = prepare_root(session);
    if (rc < 0)
        return rc;
    struct path path = object_path(session, location), temporary = path;
    unsigned long long unique = 0;
    if (getrandom(&unique, sizeof(unique), 0) < 0)
        return kc_fail(KC_EIO, "cannot make a file's name: %m");
    size_t size = strlen(temporary.text);
    snprintf(temporary.text + size, sizeof(temporary.text) - size, ".%016llx", unique);

    KC_CLEANUP(kc_closep) int fd = create_file(session, &temporary);
    struct stat old;
    bool written = fd >= 0 && write_all(fd, bytes);
    if (written && stat(path.text, &old) == 0 && kc_modified_ms(&old) > now_ms(session))
        futimens(fd, (struct timespec[]){old.st_mtim, old.st_mtim}); /* keeps its pin */
    if (written && close(kc_take_fd(&fd)) == 0 && rename(temporary.text, path.text) == 0)
        return 0;
    fail_file("write", &path);
    unlink(temporary.text);
    return KC_EIO;
}

static int get(struct kc_session *session, struct kc_location location, struct kc_buffer *out)
{
    struct path path = object_path(session, location);
    KC_CLEANUP(kc_closep) int fd = open_object(session, &path);
    if (fd < 0)
        return fail_file("read", &path);
    int rc = kc_buffer_read(out, fd, KC_MAX_OBJECT_BYTES);
    if (rc == KC_ELIMIT)
        return KC_EPROTOCOL;
    return rc == KC_EIO ? fail_file("read", &path) : rc;
}

static int keep(struct kc_session *session, struct kc_location location, uint64_t pin_ms)
{
    struct path path = object_path(session, location);
    struct stat status;
    KC_CLEANUP(kc_closep) int fd = open_object(session, &path);
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_file("read", &path);

    uint64_t used_ms = now_ms(session) + pin_ms;
    if (pin_ms == 0) {
        if (kc_modified_ms(&status) + KC_USE_RESOLUTION_MS < used_ms)
            futimens(fd, NULL); /* fails where the tier is read-only, which is allowed */
        return 0;
    }
    struct timespec end = {.tv_sec = (time_t)(used_ms / 1000 + 1)};
    if (kc_modified_ms(&status) < used_ms && futimens(fd, (struct timespec[]){end, end}) < 0)
        return fail_file("pin", &path);
    return 0;
}

static int unpin(struct kc_session *session, struct kc_location location)
{
    struct path path = object_path(session, location);
    struct stat status;
    if (lstat(path.text, &status) < 0 ||
        (kc_modified_ms(&status) > now_ms(session) &&
         utimensat(AT_FDCWD, path.text, NULL, AT_SYMLINK_NOFOLLOW) < 0))
        return fail_file("unpin", &path);
    return 0;
}

static int drop(struct kc_session *session, struct kc_location location)
{
    struct path path = object_path(session, location);
    return unlink(path.text) == 0 || errno == ENOENT ? 0 : fail_file("remove", &path);
}

static int list(struct kc_session *session, const struct kc_digest *index, struct kc_buffer *out)
{
    struct path path = path_of(session, index, NULL);
    KC_CLEANUP(closedirp) DIR *folder = opendir(path.text);
    if (!folder)
        return fail_file("list", &path) == KC_ENOENT ? 0 : KC_EIO;

    KC_BUFFER(found);
    for (struct dirent *file; (file = readdir(folder)); kc_session_mark_alive(session)) {
        struct kc_listed listed;
        struct stat status;
        if (strlen(file->d_name) == 2 * sizeof(listed.name) &&
            OPENSSL_hexstr2buf_ex(listed.name.bytes, sizeof(listed.name), NULL, file->d_name, 0) &&
            fstatat(dirfd(folder), file->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
            listed.used_ms = kc_modified_ms(&status);
            kc_buffer_append(&found, KC_SPAN_OF(listed));
        }
    }
    return kc_listed_append_latest(out, &found);
}

static struct path lease_path(const struct kc_session *session, const struct kc_digest *index,
                              int number)
{
    char name[32];
    snprintf(name, sizeof(name), "lease.%d", number);
    return path_of(session, index, name);
}

/* Gives the file, or -1. The lessee is zero if the token has not been written yet. */
static int open_lease(const struct path *path, struct kc_digest *lessee)
{
    int fd = open(path->text, O_RDONLY | OPEN_FLAGS);
    if (fd < 0 || read(fd, lessee, sizeof(*lessee)) != sizeof(*lessee))
        *lessee = (struct kc_digest){0};
    return fd;
}

/* Touching the index tells the file server's time, so the nodes' clocks need not agree. */
static bool has_expired(const struct kc_session *session, const struct kc_digest *index, int fd)
{
    struct path path = path_of(session, index, NULL);
    struct stat lease, now;
    if (fstat(fd, &lease) < 0 || utimensat(AT_FDCWD, path.text, NULL, 0) < 0 ||
        stat(path.text, &now) < 0)
        return true;
    int64_t age_ms = (int64_t)(kc_modified_ms(&now) - kc_modified_ms(&lease));
    return (uint64_t)llabs(age_ms) > session->endpoint->lease_ms;
}

static int lease(struct kc_session *session, const struct kc_digest *index,
                 const struct kc_digest *token, struct kc_digest *lessee)
{
    int rc = prepare_root(session);
    if (rc < 0)
        return rc;
    for (int number = 0; number < MAX_LEASE_NUMBER; number++, kc_session_mark_alive(session)) {
        struct path path = lease_path(session, index, number);
        KC_CLEANUP(kc_closep) int fd = create_file(session, &path);
        if (fd >= 0 && write_all(fd, KC_SPAN_OF(*token))) {
            *lessee = *token;
            return 0;
        }
        if (fd >= 0 || errno != EEXIST) {
            fail_file("write", &path);
            if (fd >= 0)
                unlink(path.text);
            return KC_EIO;
        }

        fd = open_lease(&path, lessee);
        if (fd < 0 && fail_file("read", &path) == KC_ENOENT)
            return 0; /* just released, so there may be an entry to find first */
        if (kc_digest_equal(lessee, token))
            return futimens(fd, NULL) == 0 ? 0 : fail_file("renew", &path);
        if (!has_expired(session, index, fd))
            return 0;
    }
    return kc_fail(KC_EIO, "%d nodes have lost the lease for one request", MAX_LEASE_NUMBER);
}

static int release(struct kc_session *session, const struct kc_digest *index,
                   const struct kc_digest *token)
{
    for (int number = 0; number < MAX_LEASE_NUMBER; number++) {
        struct path path = lease_path(session, index, number);
        struct kc_digest lessee;
        int fd = open_lease(&path, &lessee);
        if (fd < 0)
            break;
        close(fd); /* or NFS would keep the file under another name */
        if (kc_digest_equal(&lessee, token)) {
            unlink(path.text);
            rmdir(path_of(session, index, NULL).text); /* if the build failed, it is empty */
            break;
        }
    }
    return 0;
}

const struct kc_backend kc_folder_backend = {
    .parse_address = kc_address_parse_folder,
    .ping = ping,
    .put = put,
    .get = get,
    .keep = keep,
    .unpin = unpin,
    .drop = drop,
    .list = list,
    .lease = lease,
    .release = release,
    .sweep = kc_folder_sweep,
    .measure = kc_folder_measure,
};
