#include "client/helpers/observe/notifications.h"

#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include "client/helpers/observe/calls.h"
#include "common/base/cleanup.h"
#include "common/base/descriptors.h"
#include "common/base/linux.h"

enum {
    CHILDREN,
    LISTENER,
    HAND_OVER,
};

static struct pollfd fds[] = {{-1, POLLIN, 0}, {-1, POLLIN, 0}, {-1, POLLIN, 0}};
static int childs_socket = -1;
static sigset_t children_signal;

bool kc_notifications_init(void)
{
    struct utsname kernel;
    int ends[2];
    sigaddset(&children_signal, SIGCHLD);
    if (uname(&kernel) < 0 || strverscmp(kernel.release, "6.6") < 0 ||
        (fds[CHILDREN].fd = signalfd(-1, &children_signal, SFD_CLOEXEC)) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    fds[HAND_OVER].fd = ends[0];
    childs_socket = ends[1];
    return sigprocmask(SIG_BLOCK, &children_signal, NULL) == 0;
}

void kc_notifications_hand_over(int listener_fd)
{
    sigprocmask(SIG_UNBLOCK, &children_signal, NULL);
    if (listener_fd >= 0 &&
        !kc_send_fds(childs_socket, &(struct iovec){&(char){0}, 1}, 1, listener_fd, -1))
        _exit(EXIT_FAILURE);
}

static void take_listener(void)
{
    if (!kc_receive_fds(fds[HAND_OVER].fd, &(char){0}, 1, &fds[LISTENER].fd, 1))
        _exit(EXIT_FAILURE);
    kc_closep(&fds[HAND_OVER].fd);
    ioctl(fds[LISTENER].fd, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
}

/* Either step fails if the thread has been killed meanwhile. */
static void answer(void)
{
    struct seccomp_notif call = {0};
    if (ioctl(fds[LISTENER].fd, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return;
    uint64_t arguments[KC_COUNT(call.data.args)];
    memcpy(arguments, call.data.args, sizeof(arguments));
    kc_calls_report_number((pid_t)call.pid, (unsigned)call.data.nr, arguments);
    ioctl(fds[LISTENER].fd, SECCOMP_IOCTL_NOTIF_SEND,
          &(struct seccomp_notif_resp){.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
}

void kc_notifications_serve(void)
{
    do {
        if (poll(fds, KC_COUNT(fds), -1) < 0)
            return;
        if (fds[HAND_OVER].revents)
            take_listener();
        if (fds[LISTENER].revents & POLLIN)
            answer();
        else if (fds[LISTENER].revents) /* every process with the filter has ended */
            kc_closep(&fds[LISTENER].fd);
    } while (!fds[CHILDREN].revents);
    (void)!read(fds[CHILDREN].fd, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo));
}
