#include "daemon/worker/zygote.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "common/base/error.h"
#include "daemon/worker/compile.h"
#include "daemon/worker/fork_message.h"
#include "daemon/worker/pages.h"

/* Above build.jobs, since stalled and dying workers take no slot. */
#define MOST_WORKERS 4096

enum {
    CONTROL,
    SIGNALS,
    FIRST_WORKER
};

struct zygote {
    struct kc_link *control;
    const struct kc_nvrtc *nvrtc;
    struct kc_span filter;

    /* The next worker, forked ahead of its message. */
    pid_t spare_pid;
    int spare_fd; /* -1 if there is none */

    /* Parallel arrays. A worker's socket is kept here to learn when the daemon closes its end. */
    struct pollfd watched[FIRST_WORKER + MOST_WORKERS];
    struct {
        pid_t pid;
        uint64_t job;
    } workers[FIRST_WORKER + MOST_WORKERS];
    size_t count;
};

static void report_death(struct zygote *zygote, uint64_t job, int status,
                         const struct rusage *usage)
{
    struct timeval cpu;
    timeradd(&usage->ru_utime, &usage->ru_stime, &cpu);
    KC_BUFFER(fields);
    kc_put_number(&fields, KC_TAG_JOB, job);
    kc_put_number(&fields, KC_TAG_CODE, (uint64_t)status);
    kc_put_number(&fields, KC_TAG_CPU_MS, (uint64_t)(cpu.tv_sec * 1000 + cpu.tv_usec / 1000));
    kc_link_send_fields(zygote->control, KC_MSG_DIED, &fields);
}

static _Noreturn void become_spare(struct zygote *zygote, pid_t parent, int fd)
{
    prctl(PR_SET_NAME, "kerncache-spare");
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    for (size_t i = 0; i < zygote->count; i++)
        kc_closep(&zygote->watched[i].fd);
    kc_pages_unshare();

    struct kc_fork_message message;
    if (!kc_fork_message_receive(&message, fd))
        _exit(EXIT_FAILURE);
    close(fd);
    prctl(PR_SET_NAME, "kerncache-build");
    struct kc_span fields = kc_fork_message_fields(&message);
    struct kc_worker_pch pch = {message.pch_fd, kc_get_number(fields, KC_TAG_PCH_ROOM)};
    kc_worker_run(zygote->nvrtc, message.socket_fd, zygote->filter,
                  kc_get_number(fields, KC_TAG_MEMORY_BYTES), pch.fd < 0 ? NULL : &pch);
}

/* Forks a spare if there is none. No FORK may be open, or it would inherit the descriptors. */
static void fork_spare(struct zygote *zygote)
{
    int ends[2];
    if (zygote->spare_fd >= 0 || socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) < 0)
        return;
    pid_t parent = (pid_t)syscall(SYS_getpid); /* getpid() is libc.c's */
    zygote->spare_pid = fork();
    if (zygote->spare_pid == 0) {
        close(ends[0]);
        become_spare(zygote, parent, ends[1]);
    }
    close(ends[1]);
    zygote->spare_fd = ends[0];
    if (zygote->spare_pid < 0)
        kc_closep(&zygote->spare_fd);
}

static void start_worker(struct zygote *zygote, struct kc_fork_message *message)
{
    uint64_t job = kc_get_number(kc_fork_message_fields(message), KC_TAG_JOB);
    bool started = zygote->count < KC_COUNT(zygote->watched) &&
                   kc_fork_message_pass_on(message, zygote->spare_fd);
    kc_closep(&zygote->spare_fd);
    kc_closep(&message->pch_fd);
    if (!started) {
        close(message->socket_fd);
        report_death(zygote, job, SIGKILL,
                     &(struct rusage){0}); /* which has the client ask again */
        return;
    }
    zygote->watched[zygote->count] = (struct pollfd){.fd = message->socket_fd};
    zygote->workers[zygote->count].pid = zygote->spare_pid;
    zygote->workers[zygote->count++].job = job;
}

static bool take_message(struct zygote *zygote, struct kc_span ready)
{
    fork_spare(zygote); /* in case that it has died */
    struct kc_fork_message message;
    if (!kc_fork_message_receive(&message, zygote->control->fd) || !kc_nvrtc_is_unchanged(ready))
        return false;
    start_worker(zygote, &message);
    fork_spare(zygote);
    return true;
}

static void reap_workers(struct zygote *zygote)
{
    struct signalfd_siginfo signal;
    if (read(zygote->watched[SIGNALS].fd, &signal, sizeof(signal)) < 0)
        return;
    int status;
    struct rusage usage;
    for (pid_t pid; (pid = wait4(-1, &status, WNOHANG, &usage)) > 0;) {
        if (pid == zygote->spare_pid)
            kc_closep(&zygote->spare_fd);
        size_t i = FIRST_WORKER;
        while (i < zygote->count && zygote->workers[i].pid != pid)
            i++;
        if (i == zygote->count)
            continue;
        report_death(zygote, zygote->workers[i].job, status, &usage);
        kc_closep(&zygote->watched[i].fd);
        zygote->count--;
        zygote->watched[i] = zygote->watched[zygote->count];
        zygote->workers[i] = zygote->workers[zygote->count];
    }
}

static void kill_unwanted(struct zygote *zygote)
{
    for (size_t i = FIRST_WORKER; i < zygote->count; i++) {
        if (zygote->watched[i].revents) {
            kill(zygote->workers[i].pid, SIGKILL);
            kc_closep(&zygote->watched[i].fd);
        }
    }
}

int kc_zygote_run(struct kc_link *control, const struct kc_nvrtc *nvrtc, struct kc_span ready,
                  struct kc_span filter)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    int signals = signalfd(-1, &children, 0);
    if (signals < 0)
        return kc_fail(KC_EIO, "cannot watch workers: %m");

    static struct zygote zygote;
    zygote.control = control;
    zygote.nvrtc = nvrtc;
    zygote.filter = filter;
    zygote.spare_fd = -1;
    zygote.watched[CONTROL] = (struct pollfd){.fd = control->fd, .events = POLLIN};
    zygote.watched[SIGNALS] = (struct pollfd){.fd = signals, .events = POLLIN};
    zygote.count = FIRST_WORKER;
    fork_spare(&zygote);

    for (;;) {
        if (poll(zygote.watched, zygote.count, -1) < 0)
            continue;
        kill_unwanted(&zygote);
        if (zygote.watched[SIGNALS].revents)
            reap_workers(&zygote);
        if (zygote.watched[CONTROL].revents && !take_message(&zygote, ready))
            return 0;
    }
}
