/* kc_lease_run(): the library's end of the conversation with kerncache-observe. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "client/helpers/observe/protocol.h"
#include "client/lib/base/process.h"
#include "client/lib/core/lease.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

struct observer {
    pid_t pid;
    int fd;
    struct kc_buffer log;
    bool ended;
    int wait_status; /* the command's */
};

static void observer_deinit(struct observer *observer)
{
    /* The command and all that it has started die with it. */
    if (observer->pid > 0 && !observer->ended)
        kill(observer->pid, SIGKILL);
    kc_closep(&observer->fd);
    if (observer->pid > 0)
        kc_process_reap(observer->pid);
    kc_buffer_deinit(&observer->log);
}

static int start(struct observer *observer, const char *const *argv, const char *const *envp,
                 const char *folder, const char *scratch)
{
    KC_BUFFER(real_folder);
    KC_BUFFER(real_scratch);
    int rc = kc_path_absolute(&real_folder, folder);
    if (rc < 0 || (rc = kc_path_absolute(&real_scratch, scratch)) < 0)
        return rc;

    KC_BUFFER(words);
    const char *first[] = {KC_OBSERVE_PROGRAM, real_folder.data, real_scratch.data};
    kc_buffer_append(&words, KC_SPAN_OF(first));
    do
        kc_buffer_append(&words, KC_SPAN_OF(*argv));
    while (*argv++);
    if (words.failed)
        return kc_fail_memory();

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return kc_fail(KC_EIO, "cannot make a socket: %m");
    observer->fd = ends[0];
    rc = kc_process_spawn(&observer->pid, (char **)words.data, (char **)envp, ends[1], false);
    close(ends[1]);
    return rc;
}

static int receive(struct observer *observer, struct kc_lease *lease, const char *program)
{
    char packet[KC_OBSERVE_PACKET_BYTES + 1];
    ssize_t size = recv(observer->fd, packet, sizeof(packet) - 1, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) {
        poll(&(struct pollfd){observer->fd, POLLIN, 0}, 1, KC_TICK_MS);
        return 0;
    }
    if (size <= 0) {
        observer->ended = true;
        return kc_fail(KC_ECRASH, KC_OBSERVE_PROGRAM " died while it ran %s", program);
    }

    packet[size] = '\0';
    const char *text = packet + 1;
    if (packet[0] == KC_OBSERVE_PATH) {
        kc_lease_note(lease, text); /* whose failure costs only the caching */
        send(observer->fd, "", 1, MSG_NOSIGNAL);
    } else if (packet[0] == KC_OBSERVE_BLIND) {
        kc_lease_mark_uncacheable(
            lease, kc_fail(KC_EDENIED, "%s could not be observed: %s", program, text));
    } else if (packet[0] == KC_OBSERVE_LOG) {
        kc_buffer_append(&observer->log, kc_span_text(text));
    } else {
        observer->wait_status = atoi(text);
        observer->ended = true;
    }
    return 0;
}

static int judge(const struct observer *observer, const char *program)
{
    const char *log = kc_buffer_text(&observer->log);
    int status = observer->wait_status;
    if (WIFSIGNALED(status))
        return kc_fail(KC_ECRASH, "%s%s was ended by a signal: %s", log, program,
                       strsignal(WTERMSIG(status)));
    if (status != 0 && *log)
        return kc_fail(KC_EBUILD, "%s", log);
    if (status != 0)
        return kc_fail(KC_EBUILD, "%s ended with status %d", program, WEXITSTATUS(status));
    return kc_buffer_check(&observer->log);
}

int kc_lease_run(struct kc_lease *lease, const char *const *argv, const char *const *envp,
                 const char *folder, const char *scratch, char **log)
{
    if (!argv || !argv[0] || !envp || !folder || !*folder || !scratch || !*scratch)
        return kc_fail(KC_EINVAL, "the command, its environment or a folder is NULL or empty");

    struct kc_deadline *deadline = &lease->call->exchange.deadline;
    kc_deadline_set_status(deadline, "building");
    KC_CLEANUP(observer_deinit) struct observer observer = {.fd = -1};
    int rc = start(&observer, argv, envp, folder, scratch);
    while (rc == 0 && !observer.ended && (rc = kc_deadline_check(deadline)) == 0)
        rc = receive(&observer, lease, argv[0]);
    if (rc < 0 || (rc = judge(&observer, argv[0])) < 0)
        return rc;

    char *copy = strdup(kc_buffer_text(&observer.log));
    if (!copy)
        return kc_fail_memory();
    *log = copy;
    return 0;
}
