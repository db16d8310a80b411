#include "client/helpers/observe/notifications.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "client/helpers/observe/calls.h"
#include "client/helpers/observe/paths.h"
#include "common/base/cleanup.h"

/* An older kernel may notify, but cannot then let the call run. */
bool kc_notifications_are_supported(void)
{
    struct utsname kernel;
    return uname(&kernel) == 0 && strverscmp(kernel.release, "5.5") >= 0;
}

/* Their children become ours. Returns whether there were any. A signal's handler calls this. */
static bool kill_children(void)
{
    char text[4096] = {0};
    KC_CLEANUP(kc_closep) int fd = open("/proc/thread-self/children", O_RDONLY | O_CLOEXEC);
    (void)!read(fd, text, sizeof(text) - 1);
    bool has_killed = false;
    char *at = text;
    // NOLINTNEXTLINE(bugprone-signal-handler): strtol() takes no lock
    for (pid_t child; (child = (pid_t)strtol(at, &at, 10)) > 0;) {
        /* The check fails for an id that is cut off, or is of another namespace. */
        pid_t ended = waitpid(child, NULL, WNOHANG | __WALL);
        if (ended == 0 && kill(child, SIGKILL) == 0)
            ended = waitpid(child, NULL, __WALL);
        has_killed |= ended > 0;
    }
    return has_killed;
}

static void kill_descendants(void)
{
    while (kill_children())
        continue;
}

static void terminate(int number)
{
    kill_descendants();
    _exit(128 + number);
}

/* Either step fails if a signal has taken the thread out of its call, which then has not run. */
static void answer(int listener_fd)
{
    struct seccomp_notif call = {0};
    if (ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return;
    kc_paths_set_thread((pid_t)call.pid);
    kc_calls_report_notified((pid_t)call.pid, &call.data);
    ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_SEND,
          &(struct seccomp_notif_resp){.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
}

/* Until a child has ended. */
static bool serve(int children_fd, int listener_fd)
{
    struct pollfd fds[] = {{children_fd, POLLIN, 0}, {listener_fd, POLLIN, 0}};
    while (!fds[0].revents) {
        if (TEMP_FAILURE_RETRY(poll(fds, KC_COUNT(fds), -1)) < 0)
            return false;
        if (fds[1].revents & POLLIN)
            answer(listener_fd);
        else if (fds[1].revents & POLLHUP) /* every process with the filter has ended */
            fds[1].fd = -1;
    }
    return read(children_fd, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)) > 0;
}

int kc_notifications_follow(pid_t child, int listener_fd)
{
    /* Orphans stay descendants, to be killed, and as Yama lets only an ancestor read them. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    signal(SIGTERM, terminate);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);

    sigset_t signals = {0};
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    KC_CLEANUP(kc_closep) int children_fd = signalfd(-1, &signals, SFD_CLOEXEC);
    int status;
    pid_t ended;
    do
        ended = waitpid(-1, &status, WNOHANG | __WALL);
    while (ended != child &&
           (ended > 0 || (ended == 0 && children_fd >= 0 && serve(children_fd, listener_fd))));
    kill_descendants();
    return ended == child ? status : -1;
}
