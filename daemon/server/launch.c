#include "daemon/server/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/fs/mounts.h"
#include "common/fs/paths.h"
#include "common/fs/private_folder.h"
#include "common/wire/greeting.h"
#include "daemon/base/log.h"
#include "daemon/server/home_store.h"
#include "daemon/server/systemd.h"
#include "daemon/store/database.h"

#define SYSTEM_CONFIG "/etc/kerncache/" KC_CONFIG_NAME
#define LOG_NAME "kerncached.log"
#define REPLACE_LOCK_NAME "replace.lock"
#define ASIDE_SUFFIX ".new"
#define MAX_LOG_BYTES (1 << 20)
#define PRIVATE_IDLE_MS (10 * KC_MINUTE_MS)

/* A killed daemon keeps its locks for a moment, and a draining one for its drain_timeout. */
#define LOCK_WAIT_MS (2 * KC_SECOND_MS)
#define DRAIN_LOCK_WAIT_MS KC_MINUTE_MS

void kc_launch_init(struct kc_launch *launch)
{
    *launch = (struct kc_launch){.folder_lock_fd = -1,
                                 .socket_lock_fd = -1,
                                 .socket_file_fd = -1,
                                 .socket_folder_fd = -1,
                                 .listen_fd = kc_systemd_listener()};
    launch->activated = launch->listen_fd >= 0;
}

void kc_launch_deinit(struct kc_launch *launch)
{
    kc_launch_stop_listening(launch);
    kc_closep(&launch->socket_file_fd);
    kc_closep(&launch->socket_folder_fd);
    kc_closep(&launch->socket_lock_fd);
    kc_closep(&launch->folder_lock_fd);
    kc_buffer_deinit(&launch->config_path);
    kc_buffer_deinit(&launch->folder);
    kc_buffer_deinit(&launch->home_folder);
    kc_buffer_deinit(&launch->socket);
    kc_buffer_deinit(&launch->assignments);
}

static bool is_shared(const struct kc_launch *launch)
{
    if (launch->is_private || geteuid() == 0)
        return !launch->is_private;
    const struct passwd *service = getpwnam(KC_SERVICE_USER);
    return service && service->pw_uid == geteuid();
}

static void find_activated_socket(struct kc_launch *launch)
{
    struct sockaddr_un address = {0};
    getsockname(launch->listen_fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address) - 1});
    kc_buffer_truncate(&launch->socket, 0);
    kc_buffer_printf(&launch->socket, "%s",
                     *address.sun_path ? address.sun_path : "an activated socket");
    launch->socket_file_fd = open(address.sun_path, O_PATH | O_CLOEXEC);
}

int kc_launch_complete(struct kc_launch *launch)
{
    launch->shared = is_shared(launch);
    bool is_system = launch->folder.size == 0 && launch->shared;
    if (is_system)
        kc_buffer_printf(&launch->folder, KC_SYSTEM_FOLDER);
    launch->takes_over = launch->folder.size == 0 && launch->socket.size == 0 &&
                         !launch->detached && !launch->activated;
    int rc = launch->folder.size == 0 ? kc_private_folder(&launch->folder) : 0;
    if (rc == 0 && !launch->shared)
        kc_home_store_find(&launch->home_folder, launch->folder.data);
    if (launch->activated)
        find_activated_socket(launch);
    if (rc < 0 || launch->socket.size > 0)
        return rc;
    if (is_system)
        kc_buffer_printf(&launch->socket, KC_SYSTEM_SOCKET);
    else
        kc_buffer_printf(&launch->socket, "%s/" KC_SOCKET_NAME, launch->folder.data);
    return kc_buffer_check(&launch->socket);
}

static void find_config(const struct kc_launch *launch, struct kc_buffer *path)
{
    const char *folders[] = {launch->folder.data, launch->home_folder.data};
    for (size_t i = 0; i < KC_COUNT(folders) && folders[i] && !launch->shared; i++) {
        kc_buffer_printf(path, "%s/" KC_CONFIG_NAME, folders[i]);
        if (access(kc_buffer_text(path), F_OK) == 0)
            return;
        kc_buffer_truncate(path, 0);
    }
    if (launch->shared)
        kc_buffer_printf(path, SYSTEM_CONFIG);
    else
        kc_xdg_path(path, "XDG_CONFIG_HOME", ".config", "/" KC_CONFIG_NAME);
}

/* A home on the network cannot hold the store, but it can carry builds to the user's next node. */
static void find_home_tier(struct kc_config *config)
{
    KC_BUFFER(folder);
    if (!kc_xdg_path(&folder, "XDG_CACHE_HOME", ".cache", "/cluster") || folder.size >= PATH_MAX)
        return;
    memcpy(config->cluster_home, folder.data, folder.size + 1);
    while (folder.size > 0 && access(folder.data, F_OK) < 0)
        kc_buffer_truncate(&folder, kc_path_folder_size(folder.data));
    if (folder.size == 0 || kc_path_locality(folder.data) == KC_LOCAL)
        config->cluster_home[0] = '\0';
}

int kc_launch_read_config(const struct kc_launch *launch, struct kc_config *out)
{
    kc_config_init(out);
    out->shared = launch->shared;
    if (launch->detached)
        out->idle_timeout_ms = PRIVATE_IDLE_MS;
    if (!out->shared)
        find_home_tier(out);

    KC_BUFFER(found);
    bool named = launch->config_path.size > 0;
    if (!named)
        find_config(launch, &found);
    const char *path = kc_buffer_text(named ? &launch->config_path : &found);
    FILE *file = fopen(path, "re");
    /* After su, or in a container, HOME may be another user's, and closed. */
    bool absent = !file && (errno == ENOENT || (!out->shared && access(path, F_OK) < 0));
    if (!file && (named || !absent))
        return kc_fail(KC_EINVAL, "cannot read %s: %m", path);
    int rc = file ? kc_config_read(out, file, path) : 0;
    if (file)
        fclose(file);
    KC_FIELDS_EACH (assignment, kc_buffer_span(&launch->assignments), KC_TAG_TEXT)
        if (rc == 0)
            rc = kc_config_assign(out, assignment.data);
    return rc;
}

static bool is_removed(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_nlink == 0;
}

static bool is_at(int fd, const char *path)
{
    struct stat held, named;
    return fstat(fd, &held) == 0 && stat(path, &named) == 0 && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino;
}

/* As kc_path_make_folders(), whatever the umask. */
static int make_folders(struct kc_span path, mode_t mode)
{
    KC_BUFFER(prefix);
    for (size_t end = 1; end <= path.size; end++) {
        if (end < path.size && path.data[end] != '/')
            continue;
        kc_buffer_truncate(&prefix, 0);
        kc_buffer_append(&prefix, KC_SPAN(path.data, end));
        if (prefix.failed)
            return kc_fail_memory();
        if (mkdir(prefix.data, mode) == 0 ? chmod(prefix.data, mode) < 0 : errno != EEXIST)
            return kc_fail(KC_EIO, "cannot create the folder %s: %m", prefix.data);
    }
    return 0;
}

static bool holds_socket(const struct kc_launch *launch)
{
    const char *rest = kc_text_after(launch->socket.data, launch->folder.data);
    return rest && *rest == '/';
}

/* Others may pass through it to a shared socket. The files in it stay closed to them. */
static int make_store_folder(const struct kc_launch *launch)
{
    struct kc_span folder = kc_buffer_span(&launch->folder);
    int rc = make_folders(KC_SPAN(folder.data, kc_path_folder_size(folder.data)),
                          launch->shared ? 0711 : 0700);
    return rc < 0 ? rc : make_folders(folder, launch->shared && holds_socket(launch) ? 0711 : 0700);
}

/* Whether another daemon listens on the socket. */
static bool is_served(const struct kc_launch *launch)
{
    if (launch->listen_fd >= 0 && !kc_launch_is_orphaned(launch))
        return false;
    KC_CLEANUP(kc_closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return kc_socket_connect(fd, launch->socket.data) == 0 || errno == EAGAIN;
}

static int open_folder_of(const char *path, int flags)
{
    KC_CLEANUP(kc_freep) char *folder = strndup(path, kc_path_folder_size(path));
    return folder ? open(folder, flags | O_DIRECTORY | O_CLOEXEC) : -1;
}

/* Bound under another name and renamed, so that clients see a restart as a pause. */
static int bind_socket(struct kc_launch *launch, mode_t mode, gid_t group)
{
    const char *path = launch->socket.data;
    KC_BUFFER(aside);
    kc_buffer_printf(&aside, "%s" ASIDE_SUFFIX, path);
    unlink(kc_buffer_text(&aside));
    KC_CLEANUP(kc_closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || aside.failed || kc_socket_bind(fd, aside.data) < 0 ||
        chown(aside.data, (uid_t)-1, group) < 0 || chmod(aside.data, mode) < 0 ||
        listen(fd, SOMAXCONN) < 0 || rename(aside.data, path) < 0)
        return kc_fail(KC_EIO, "cannot listen on %s: %m", path);
    if (launch->listen_fd < 0)
        launch->listen_fd = kc_take_fd(&fd);
    else if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0 || dup3(fd, launch->listen_fd, O_CLOEXEC) < 0)
        return kc_fail(KC_EIO, "cannot listen on %s: %m", path);
    kc_closep(&launch->socket_file_fd);
    launch->socket_file_fd = open(path, O_PATH | O_CLOEXEC);
    kc_closep(&launch->socket_folder_fd);
    launch->socket_folder_fd = open_folder_of(path, O_PATH);
    return 0;
}

static int give_up(void *context)
{
    (void)context;
    return KC_ETIMEOUT;
}

static bool finds_daemon_to_replace(const struct kc_launch *launch)
{
    KC_CLEANUP(kc_link_deinit)
    struct kc_link link = {.fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), .idle = give_up};
    kc_link_set_tick(&link, LOCK_WAIT_MS);
    struct kc_message answer;
    if (kc_socket_connect(link.fd, launch->socket.data) < 0)
        return false;
    if (launch->takes_over)
        return kc_peer_was_started_by_client(link.fd);
    return kc_greeting_send(&link) == 0 && kc_link_receive(&link, &answer) == 0 &&
           kc_greeting_is_replaceable(&link, &answer);
}

/*
 * Takes the socket of another daemon, which then finds itself orphaned, drains and frees the
 * locks. Had it been stopped first, its own clients would start another of their release in the
 * gap.
 */
static int replace_daemon(struct kc_launch *launch)
{
    KC_CLEANUP(kc_closep) int old_fd = open(launch->socket.data, O_PATH | O_CLOEXEC);
    if (old_fd < 0 || !finds_daemon_to_replace(launch))
        return 0;

    /* Of several daemons that get this far, only the first finds the old socket still there. */
    KC_CLEANUP(kc_closep)
    int lock_fd = openat(launch->folder_lock_fd, REPLACE_LOCK_NAME,
                         O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (lock_fd < 0 || flock(lock_fd, LOCK_EX) < 0 || is_removed(old_fd))
        return 0;
    return bind_socket(launch, 0600, (gid_t)-1);
}

/* The kernel drops these locks with the process, so none goes stale. */
static int lock(const struct kc_launch *launch, int fd, const char *what)
{
    bool may_meet_drain = launch->detached || launch->takes_over;
    uint64_t deadline_ms = kc_now_ms() + (may_meet_drain ? DRAIN_LOCK_WAIT_MS : LOCK_WAIT_MS);
    while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return kc_fail(KC_EIO, "cannot lock %s: %m", what);
        bool served = is_served(launch);
        if (served || kc_now_ms() > deadline_ms)
            return kc_fail(served && launch->detached ? KC_ECANCELED : KC_EIO,
                           "%s is in use by another kerncached", what);
        usleep(10000);
    }
    return 0;
}

/* Whoever can put files there decides what is served. Sharing it with a group is deliberate. */
static int check_folder(int fd, const char *folder)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return kc_fail(KC_EIO, "cannot open %s: %m", folder);
    if (status.st_mode & S_IWOTH)
        return kc_fail(KC_EDENIED,
                       "every user may write to %s, and so could forge its entries; name a new "
                       "folder within it",
                       folder);
    if (status.st_uid != geteuid() && status.st_uid != 0)
        return kc_fail(KC_EDENIED,
                       "%s belongs to user %u, who could forge its entries; name a folder of your "
                       "own",
                       folder, status.st_uid);
    return 0;
}

static int check_not_networked(const char *existing, const char *folder)
{
    if (kc_path_locality(existing) != KC_NETWORKED)
        return 0;
    return kc_fail(KC_EIO, "%s is on a network file system; the store needs a local disk", folder);
}

/*
 * Release 0.1.0 made stores on any file system that it did not know, and those still open. Where
 * even the root is such a one, as under gVisor, there may be no better folder to name.
 */
static int check_local(const char *existing, const char *folder, struct kc_config *config)
{
    if (config->store_assume_local || kc_path_locality(existing) != KC_MAYBE_NETWORKED)
        return check_not_networked(existing, folder);
    KC_BUFFER(store);
    kc_buffer_printf(&store, "%s/" KC_STORE_FILE, folder);
    kc_error_set("%s is on a file system that is not known to be local; name a folder on a local "
                 "disk or, if no other machine uses this one, set store.assume_local",
                 folder);
    if (access(kc_buffer_text(&store), F_OK) < 0 && !kc_mount_is_remote(0, 0, "/"))
        return KC_EIO;
    kc_config_warn(config, "%s", kc_error_message());
    return 0;
}

static int check_socket_file(const char *path)
{
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISSOCK(status.st_mode))
        return kc_fail(KC_EIO, "%s exists and is not a socket", path);
    return 0;
}

/* A link counts even if it leads nowhere, since no folder can be made in its place. */
static bool exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

/* Such as one that a run by root has left. */
static int check_socket_lock(const char *socket)
{
    KC_BUFFER(path);
    kc_buffer_printf(&path, "%s.lock", socket);
    struct stat status;
    if (lstat(kc_buffer_text(&path), &status) < 0 ||
        (S_ISREG(status.st_mode) && access(path.data, R_OK) == 0))
        return 0;
    return kc_fail(KC_EIO, "%s is not a file that this user can read; remove it", path.data);
}

/* The name under which it is bound first. A long path is bound through its folder's descriptor. */
static int check_socket_aside(const char *socket)
{
    KC_BUFFER(aside);
    kc_buffer_printf(&aside, "%s" ASIDE_SUFFIX, socket);
    const char *path = kc_buffer_text(&aside);
    struct stat status;
    if (KC_MIN(aside.size, strlen("/proc/self/fd/99/") + strlen(kc_path_base(path))) >=
        sizeof((struct sockaddr_un){0}.sun_path))
        return kc_fail(KC_EIO, "cannot listen on %s: %s", socket, strerror(ENAMETOOLONG));
    if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return kc_fail(KC_EIO, "%s is a folder; remove it", path);
    return 0;
}

/* Appends as much of the path as exists, with a final slash. */
static const char *existing_part(struct kc_buffer *out, struct kc_span path)
{
    kc_buffer_append(out, path);
    while (out->size > 0 && !exists(out->data))
        kc_buffer_truncate(out, kc_path_folder_size(out->data));
    kc_buffer_printf(out, "/");
    return kc_buffer_text(out);
}

int kc_launch_check(const struct kc_launch *launch, struct kc_config *config)
{
    const char *folder = launch->folder.data, *path = launch->socket.data;
    KC_BUFFER(above_store);
    int rc = check_local(existing_part(&above_store, kc_span_text(folder)), folder, config);
    KC_CLEANUP(kc_closep) int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (rc == 0 && exists(folder))
        rc = fd < 0 ? kc_fail(KC_EIO, "cannot open the folder %s", folder)
                    : check_folder(fd, folder);
    if (rc == 0 && access(kc_buffer_text(&above_store), W_OK | X_OK) < 0)
        kc_log(LOG_WARNING, "nothing will be stored: cannot write to %s: %m", folder);
    if (rc < 0 || launch->activated)
        return rc;

    /* The system's socket is usually systemd's to make. */
    if (strcmp(path, KC_SYSTEM_SOCKET) == 0)
        return check_socket_file(path);
    KC_BUFFER(above_socket);
    if (access(existing_part(&above_socket, KC_SPAN(path, kc_path_folder_size(path))),
               W_OK | X_OK) < 0)
        return kc_fail(KC_EIO, "cannot listen on %s: %m", path);
    if ((rc = check_socket_lock(path)) < 0 || (rc = check_socket_aside(path)) < 0)
        return rc;
    return check_socket_file(path);
}

static int claim_folder(struct kc_launch *launch, struct kc_config *config)
{
    const char *folder = launch->folder.data;
    if (make_store_folder(launch) < 0) {
        kc_log(LOG_WARNING, "nothing will be stored: %s", kc_error_message());
        return 0;
    }
    if (check_local(folder, folder, config) < 0)
        return KC_EIO;
    launch->folder_lock_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (launch->folder_lock_fd < 0)
        return kc_fail(KC_EIO, "cannot open %s: %m", folder);
    int rc = check_folder(launch->folder_lock_fd, folder);
    if (rc == 0 && (launch->detached || launch->takes_over))
        rc = replace_daemon(launch);
    if (rc < 0 || (rc = lock(launch, launch->folder_lock_fd, folder)) < 0)
        return rc;
    const char *home = launch->home_folder.data;
    if (home && kc_home_store_copy(home, launch->folder_lock_fd) < 0)
        kc_config_warn(
            config,
            "the store in %s was not copied: %s; to export its entries, name it in KERNCACHE_DIR",
            home, kc_error_message());
    return 0;
}

/* Gives the file, or a negative code. */
static int open_socket_lock(const struct kc_launch *launch)
{
    const char *socket = launch->socket.data;
    int rc = holds_socket(launch) ? make_store_folder(launch) : 0;
    if (rc < 0 || (rc = make_folders(KC_SPAN(socket, kc_path_folder_size(socket)), 0755)) < 0)
        return rc;
    KC_BUFFER(path);
    kc_buffer_printf(&path, "%s.lock", socket);
    int fd = open(kc_buffer_text(&path), O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    return fd < 0 ? kc_fail(KC_EIO, "cannot create %s: %m", kc_buffer_text(&path)) : fd;
}

static int claim_socket(struct kc_launch *launch)
{
    int fd = open_socket_lock(launch);
    if (fd < 0)
        return fd;
    launch->socket_lock_fd = fd;
    return lock(launch, fd, launch->socket.data);
}

int kc_launch_claim(struct kc_launch *launch, struct kc_config *config)
{
    int rc = claim_folder(launch, config);
    return rc < 0 || launch->activated ? rc : claim_socket(launch);
}

int kc_launch_listen(struct kc_launch *launch)
{
    if (launch->listen_fd >= 0) /* systemd's, or one taken from another daemon */
        return 0;
    const char *path = launch->socket.data;
    if (check_socket_file(path) < 0)
        return KC_EIO;
    if (is_served(launch)) /* systemd holds its sockets without our lock */
        return kc_fail(KC_EIO, "%s is in use by another kerncached", path);

    return bind_socket(launch, launch->shared ? 0666 : 0600, (gid_t)-1);
}

static int reclaim_folder(struct kc_launch *launch)
{
    const char *folder = launch->folder.data;
    if (launch->detached) /* its next client starts another daemon there */
        return kc_fail(KC_EIO, "%s was deleted", folder);
    int rc = make_store_folder(launch);
    if (rc < 0 || (rc = check_not_networked(folder, folder)) < 0)
        return rc;
    KC_CLEANUP(kc_closep) int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if ((rc = check_folder(fd, folder)) < 0)
        return rc;
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return kc_fail(KC_EIO, "%s is in use by another kerncached", folder);
    kc_closep(&launch->folder_lock_fd);
    launch->folder_lock_fd = kc_take_fd(&fd);
    kc_log(LOG_WARNING, "the folder %s was missing; made it again", folder);
    return 0;
}

bool kc_launch_restore_folder(void *context)
{
    struct kc_launch *launch = context;
    bool held = is_at(launch->folder_lock_fd, launch->folder.data) || reclaim_folder(launch) == 0;
    launch->lost_folder = !held && launch->folder_lock_fd >= 0;
    return held;
}

bool kc_launch_has_lost_socket(const struct kc_launch *launch)
{
    return launch->socket_file_fd >= 0 && !is_at(launch->socket_file_fd, launch->socket.data);
}

/* The folder may be what admits one group alone. */
static void restore_folder_rights(const struct kc_launch *launch)
{
    KC_CLEANUP(kc_closep) int fd = open_folder_of(launch->socket.data, O_RDONLY | O_NOFOLLOW);
    struct stat old, made;
    if (!is_removed(launch->socket_folder_fd) || fstat(launch->socket_folder_fd, &old) < 0 ||
        fstat(fd, &made) < 0 || made.st_uid != geteuid())
        return;
    if (fchmod(fd, old.st_mode & ALLPERMS) < 0 || fchown(fd, (uid_t)-1, old.st_gid) < 0)
        kc_log(LOG_WARNING, "cannot give the socket's folder its old group and mode: %m");
}

int kc_launch_restore_socket(struct kc_launch *launch)
{
    const char *path = launch->socket.data;
    KC_CLEANUP(kc_closep) int lock_fd = open_socket_lock(launch);
    if (lock_fd < 0)
        return KC_EIO;
    kc_closep(&launch->socket_lock_fd);
    if (flock(lock_fd, LOCK_EX | LOCK_NB) < 0)
        return kc_fail(KC_EIO, "%s is in use by another kerncached", path);
    launch->socket_lock_fd = kc_take_fd(&lock_fd);

    restore_folder_rights(launch);
    struct stat old; /* whoever could use it can use the new one */
    if (fstat(launch->socket_file_fd, &old) < 0)
        return kc_fail(KC_EIO, "cannot listen on %s: %m", path);
    int rc = check_socket_file(path);
    return rc < 0 ? rc : bind_socket(launch, old.st_mode & ACCESSPERMS, old.st_gid);
}

void kc_launch_find_barrier(const struct kc_launch *launch, struct kc_buffer *out)
{
    KC_CLEANUP(kc_freep) char *real = realpath(launch->socket.data, NULL);
    kc_buffer_printf(out, "%s", real ? real : "");
    struct stat status;
    while (out->size > 0 && (stat(out->data, &status) < 0 ||
                             status.st_mode & (S_ISDIR(status.st_mode) ? S_IXOTH : S_IWOTH)))
        kc_buffer_truncate(out, kc_path_folder_size(out->data));
}

bool kc_launch_is_orphaned(const struct kc_launch *launch)
{
    return launch->detached && is_removed(launch->socket_file_fd);
}

/* The file stays, which tells a client that a daemon was here and may be back in a moment. */
void kc_launch_stop_listening(struct kc_launch *launch)
{
    kc_closep(&launch->listen_fd);
}

void kc_launch_announce(const struct kc_launch *launch)
{
    if (!launch->detached)
        return;
    KC_CLEANUP(kc_closep)
    int fd = openat(launch->folder_lock_fd, LOG_NAME, O_WRONLY | O_CREAT | O_APPEND, 0600);
    if (fd >= 0 && lseek(fd, 0, SEEK_END) > MAX_LOG_BYTES && ftruncate(fd, 0) < 0)
        kc_closep(&fd);
    dup2(fd >= 0 ? fd : STDIN_FILENO, STDERR_FILENO);
}

void kc_launch_restore_log(const struct kc_launch *launch)
{
    if (!launch->detached || !is_removed(STDERR_FILENO))
        return;
    kc_launch_announce(launch);
    kc_log(LOG_WARNING, "the log was deleted; made it again");
}
