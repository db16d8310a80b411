#include "daemon/worker/zygote.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/base/error.h"
#include "daemon/worker/compile.h"
#include "daemon/worker/fork_message.h"
#include "daemon/worker/pages.h"

/* Above build.jobs, since stalled and dying workers take no slot. */
enum {
    MOST_WORKERS = 4096
};

enum {
    CONTROL,
    SIGNALS,
    FIRST_WORKER
};

struct forker {
    struct kc_link *control;
    const struct kc_nvrtc *nvrtc;
    struct kc_span filter;

    /* The next worker, forked ahead of its order. */
    pid_t spare_pid;
    int spare_fd; /* -1 if there is none */

    /* In step. A worker's socket is kept here to learn when the daemon closes its end. */
    struct pollfd watched[FIRST_WORKER + MOST_WORKERS];
    struct {
        pid_t pid;
        uint64_t job;
    } workers[FIRST_WORKER + MOST_WORKERS];
    size_t count;
};

static void report_death(struct forker *forker, uint64_t job, int status)
{
    KC_BUFFER(fields);
    kc_put_number(&fields, KC_TAG_JOB, job);
    kc_put_number(&fields, KC_TAG_CODE, (uint64_t)status);
    kc_link_send_fields(forker->control, KC_MSG_DIED, &fields);
}

static _Noreturn void become_spare(struct forker *forker, pid_t parent, int fd)
{
    prctl(PR_SET_NAME, "kerncache-spare");
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    for (size_t i = 0; i < forker->count; i++)
        kc_closep(&forker->watched[i].fd);
    kc_pages_unshare();

    struct kc_order order;
    if (!kc_order_receive(&order, fd))
        _exit(EXIT_FAILURE);
    close(fd);
    prctl(PR_SET_NAME, "kerncache-build");
    struct kc_span fields = kc_order_fields(&order);
    struct kc_worker_pch pch = {order.pch_fd, kc_get_number(fields, KC_TAG_PCH_ROOM)};
    kc_worker_run(forker->nvrtc, order.socket_fd, forker->filter,
                  kc_get_number(fields, KC_TAG_MEMORY_BYTES), pch.fd < 0 ? NULL : &pch);
}

/* Unless there is one. Call it with no order open, as the spare would inherit its descriptors. */
static void fork_spare(struct forker *forker)
{
    int ends[2];
    if (forker->spare_fd >= 0 || socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) < 0)
        return;
    pid_t parent = (pid_t)syscall(SYS_getpid); /* getpid() is libc.c's */
    forker->spare_pid = fork();
    if (forker->spare_pid == 0) {
        close(ends[0]);
        become_spare(forker, parent, ends[1]);
    }
    close(ends[1]);
    forker->spare_fd = ends[0];
    if (forker->spare_pid < 0)
        kc_closep(&forker->spare_fd);
}

static void start_worker(struct forker *forker, struct kc_order *order)
{
    uint64_t job = kc_get_number(kc_order_fields(order), KC_TAG_JOB);
    bool started =
        forker->count < KC_COUNT(forker->watched) && kc_order_pass_on(order, forker->spare_fd);
    kc_closep(&forker->spare_fd);
    kc_closep(&order->pch_fd);
    if (!started) {
        close(order->socket_fd);
        report_death(forker, job, SIGKILL); /* which has the client ask again */
        return;
    }
    forker->watched[forker->count] = (struct pollfd){.fd = order->socket_fd};
    forker->workers[forker->count].pid = forker->spare_pid;
    forker->workers[forker->count++].job = job;
}

static bool take_order(struct forker *forker, struct kc_span ready)
{
    fork_spare(forker); /* in case that it has died */
    struct kc_order order;
    if (!kc_order_receive(&order, forker->control->fd) || !kc_nvrtc_is_unchanged(ready))
        return false;
    start_worker(forker, &order);
    fork_spare(forker);
    return true;
}

static void reap_workers(struct forker *forker)
{
    struct signalfd_siginfo signal;
    if (read(forker->watched[SIGNALS].fd, &signal, sizeof(signal)) < 0)
        return;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid == forker->spare_pid)
            kc_closep(&forker->spare_fd);
        size_t i = FIRST_WORKER;
        while (i < forker->count && forker->workers[i].pid != pid)
            i++;
        if (i == forker->count)
            continue;
        if (status != 0)
            report_death(forker, forker->workers[i].job, status);
        kc_closep(&forker->watched[i].fd);
        forker->count--;
        forker->watched[i] = forker->watched[forker->count];
        forker->workers[i] = forker->workers[forker->count];
    }
}

static void kill_unwanted(struct forker *forker)
{
    for (size_t i = FIRST_WORKER; i < forker->count; i++) {
        if (forker->watched[i].revents) {
            kill(forker->workers[i].pid, SIGKILL);
            kc_closep(&forker->watched[i].fd);
        }
    }
}

int kc_forker_run(struct kc_link *control, const struct kc_nvrtc *nvrtc, struct kc_span ready,
                  struct kc_span filter)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    int signals = signalfd(-1, &children, 0);
    if (signals < 0)
        return kc_fail(KC_EIO, "cannot watch workers: %m");

    static struct forker forker;
    forker.control = control;
    forker.nvrtc = nvrtc;
    forker.filter = filter;
    forker.spare_fd = -1;
    forker.watched[CONTROL] = (struct pollfd){.fd = control->fd, .events = POLLIN};
    forker.watched[SIGNALS] = (struct pollfd){.fd = signals, .events = POLLIN};
    forker.count = FIRST_WORKER;
    fork_spare(&forker);

    for (;;) {
        if (poll(forker.watched, forker.count, -1) < 0)
            continue;
        kill_unwanted(&forker);
        if (forker.watched[SIGNALS].revents)
            reap_workers(&forker);
        if (forker.watched[CONTROL].revents && !take_order(&forker, ready))
            return 0;
    }
}
