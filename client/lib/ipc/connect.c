#include "client/lib/ipc/connect.h"

#include <errno.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "client/lib/base/process.h"
#include "client/lib/ipc/suspension.h"
#include "common/base/bucket_variables.h"
#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/namespaces.h"
#include "common/fs/paths.h"
#include "common/fs/private_folder.h"
#include "common/wire/protocol.h"

#define RESTART_MS (3 * KC_SECOND_MS) /* for a daemon whose socket is there, but dead */
#define RETURN_MS (40 * KC_SECOND_MS) /* for one that went away, and may be draining */
#define START_MS (70 * KC_SECOND_MS)
#define POLL_MS 5
#define WATCH_AFTER_MS 500 /* finding out who holds a lock is slow */

/* A wait for a socket to accept. A suspended daemon keeps its backlog full, and its locks. */
struct wait {
    struct kc_patience *patience;
    const char *path;
    uint64_t since_ms;
    bool is_watching;
    pid_t holder;
    struct kc_suspension suspension;
};

static int check_wait(struct wait *wait)
{
    struct kc_patience *patience = wait->patience;
    if (!wait->is_watching && kc_now_ms() - wait->since_ms > WATCH_AFTER_MS) {
        wait->is_watching = true;
        wait->holder = kc_suspension_find_daemon(wait->path);
    }
    int rc = wait->holder && !patience->waits_out_suspension
                 ? kc_suspension_tick(&wait->suspension, wait->path, wait->holder, false)
                 : 0;
    patience->gave_up = rc < 0;
    return rc < 0 ? rc : kc_deadline_check(patience->deadline);
}

static int choose_socket(struct kc_pooled *connection, const char *path,
                         struct kc_patience *patience)
{
    kc_buffer_truncate(&connection->socket, 0);
    kc_buffer_append(&connection->socket, kc_span_text(path));
    int rc = patience->waits_out_suspension ? 0 : kc_suspension_recall(path);
    patience->gave_up = rc < 0;
    return rc < 0 ? rc : kc_buffer_check(&connection->socket);
}

static bool is_service_user(uid_t uid)
{
    char strings[4096];
    struct passwd account, *found;
    return getpwnam_r(KC_SERVICE_USER, &account, strings, sizeof(strings), &found) == 0 && found &&
           account.pw_uid == uid;
}

/* The daemon gets the user's sources and returns code to run, so it must be trusted. */
static int check_peer(struct kc_pooled *connection)
{
    const char *path = connection->socket.data;
    struct ucred peer;
    if (getsockopt(connection->link.fd, SOL_SOCKET, SO_PEERCRED, &peer,
                   &(socklen_t){sizeof(peer)}) < 0)
        return kc_fail(KC_EUNREACHABLE, "cannot tell who listens on %s: %m", path);
    connection->daemon_pid = peer.pid;
    if (peer.uid == geteuid() || peer.uid == 0 || is_service_user(peer.uid) ||
        (!connection->is_private && peer.uid == kc_unmapped_uid()))
        return 0;
    return kc_fail(KC_EDENIED,
                   "the daemon on %s runs as user %u, who is not you, root or " KC_SERVICE_USER
                   ", so it is not trusted",
                   path, peer.uid);
}

static int unreachable(const char *path)
{
    return kc_fail(KC_EUNREACHABLE, "cannot reach the daemon on %s: %m", path);
}

static bool is_nobody_there(void)
{
    return errno == ENOENT || errno == ECONNREFUSED;
}

static int absent(const char *path)
{
    return kc_fail(KC_ENOENT, "no daemon runs on %s", path);
}

/*
 * Retries for `dead_ms` if nobody listens, and for `missing_ms` if there is no socket file. A full
 * backlog means that a daemon is there, so that gets the longest wait.
 */
static int connect_retrying(struct kc_pooled *connection, const char *path, uint64_t dead_ms,
                            uint64_t missing_ms, struct kc_patience *patience)
{
    struct wait wait = {patience, path, .since_ms = kc_now_ms()};
    int rc = choose_socket(connection, path, patience);
    while (rc == 0 && kc_socket_connect(connection->link.fd, path) < 0) {
        uint64_t limit_ms = errno == EAGAIN || errno == EINTR ? RETURN_MS
                            : errno == ECONNREFUSED           ? dead_ms
                            : errno == ENOENT                 ? missing_ms
                                                              : 0;
        if (kc_now_ms() - wait.since_ms >= limit_ms)
            return unreachable(path);
        kc_deadline_set_status(patience->deadline, KC_STATUS_CONNECTING);
        if ((rc = check_wait(&wait)) == 0)
            poll(NULL, 0, POLL_MS);
    }
    return rc;
}

static bool locates_files(const char *entry)
{
    return kc_text_after(entry, "HOME=") || kc_text_after(entry, "XDG_CONFIG_HOME=") ||
           kc_text_after(entry, "XDG_CACHE_HOME=");
}

/* Its environment has only the variables that locate the user's files, or reach a bucket. */
static int spawn_daemon(pid_t *out, const char *folder, int output_fd)
{
    char *environment[128] = {0};
    size_t count = 0;
    for (char **entry = environ; entry && *entry && count + 1 < KC_COUNT(environment); entry++)
        if (locates_files(*entry) || kc_is_bucket_variable(*entry))
            environment[count++] = *entry;

    char *arguments[] = {"kerncached", "--detach", "--dir", (char *)folder, NULL};
    return kc_process_spawn(out, arguments, environment, output_fd, true);
}

static int await_daemon(int fd, int output_fd, const char *path, struct kc_patience *patience,
                        uint64_t deadline_ms)
{
    char output[1024];
    size_t size = 0;
    int rc = 0;
    struct wait wait = {patience, path, .since_ms = kc_now_ms()};
    for (bool ended = false; rc == 0; rc = check_wait(&wait)) {
        if (fd >= 0 && kc_socket_connect(fd, path) == 0)
            return 0;
        if (ended && size > 0)
            return kc_fail(KC_EUNREACHABLE, "cannot start a private daemon: %.*s", (int)size - 1,
                           output);
        if (kc_now_ms() > deadline_ms)
            return unreachable(path);
        if (ended)
            return KC_ENOENT;
        if (poll(&(struct pollfd){output_fd, POLLIN, 0}, 1, 4 * POLL_MS) > 0) {
            ssize_t count = read(output_fd, output + size, sizeof(output) - size);
            ended = count <= 0;
            size += ended ? 0 : (size_t)count;
        }
    }
    return rc;
}

/*
 * Any number of processes may do this at once: the daemons agree among themselves, by a lock, on
 * which stays. KC_ENOENT if it ended without a message, as when it was killed or found another.
 * It returns once `fd` is connected or, if that is -1, once the daemon has closed its output.
 */
static int start_daemon(int fd, const char *folder, const char *path, struct kc_patience *patience,
                        uint64_t deadline_ms)
{
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return kc_fail(KC_EUNREACHABLE, "cannot start kerncached: %m");
    KC_CLEANUP(kc_closep) int output_fd = fds[0];
    pid_t pid;
    int rc = spawn_daemon(&pid, folder, fds[1]);
    close(fds[1]);
    if (rc < 0)
        return rc;
    rc = await_daemon(fd, output_fd, path, patience, deadline_ms);

    /* It reads its settings before it detaches, from a home whose server may be away. */
    if (waitpid(pid, NULL, WNOHANG) == 0) {
        kill(pid, SIGKILL);
        kc_process_reap(pid);
        if (rc == KC_EUNREACHABLE && kc_now_ms() > deadline_ms)
            return kc_fail(rc, "cannot start a private daemon: it hangs while it reads its "
                               "settings; does the home's file server answer?");
    }
    return rc;
}

static int connect_private(struct kc_pooled *connection, enum kc_connect_mode mode,
                           struct kc_patience *patience)
{
    KC_BUFFER(folder);
    KC_BUFFER(path);
    int rc = kc_private_folder(&folder);
    kc_buffer_printf(&path, "%s/" KC_SOCKET_NAME, kc_buffer_text(&folder));
    if (rc < 0 || (rc = kc_buffer_check(&path)) < 0)
        return rc;

    rc = connect_retrying(connection, path.data, 0, 0, patience);
    if (rc == KC_EUNREACHABLE && is_nobody_there()) {
        if (mode == KC_CONNECT_RUNNING)
            return absent(path.data);
        kc_deadline_set_status(patience->deadline, "starting the daemon");
        uint64_t deadline_ms = kc_now_ms() + START_MS;
        rc = KC_ENOENT;
        for (int attempts = 10; rc == KC_ENOENT && attempts > 0; attempts--)
            rc = start_daemon(connection->link.fd, folder.data, path.data, patience, deadline_ms);
        if (rc == KC_ENOENT)
            rc = kc_fail(KC_EUNREACHABLE, "the private daemon ends as soon as it starts; see %s",
                         folder.data);
    }
    return rc < 0 ? rc : check_peer(connection);
}

int kc_connect_replace_daemon(const char *socket, struct kc_patience *patience)
{
    KC_BUFFER(folder);
    kc_deadline_set_status(patience->deadline, "replacing the daemon");
    int rc = kc_private_folder(&folder);
    if (rc == 0)
        rc = start_daemon(-1, folder.data, socket, patience, kc_now_ms() + START_MS);
    return rc == KC_ECANCELED || rc == KC_ETIMEOUT ? rc : 0;
}

int kc_connect(struct kc_pooled *connection, enum kc_connect_mode mode,
               struct kc_patience *patience)
{
    const char *named = secure_getenv("KERNCACHE_SOCKET"), *folder = secure_getenv("KERNCACHE_DIR");
    if (named && *named) {
        uint64_t missing_ms = mode == KC_CONNECT_AGAIN ? RETURN_MS : 0;
        int rc =
            connect_retrying(connection, named, mode == KC_CONNECT_ANY ? RESTART_MS : missing_ms,
                             missing_ms, patience);
        if (rc == KC_EUNREACHABLE && mode == KC_CONNECT_RUNNING && is_nobody_there())
            return absent(named);
        return rc < 0 ? rc : check_peer(connection);
    }
    if (!folder || !*folder) {
        int rc = connect_retrying(connection, KC_SYSTEM_SOCKET,
                                  mode == KC_CONNECT_AGAIN ? RESTART_MS : 0, 0, patience);
        if (rc != KC_EUNREACHABLE)
            return rc < 0 ? rc : check_peer(connection);
    }
    connection->is_private = true;
    return connect_private(connection, mode, patience);
}
