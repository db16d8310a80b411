/*
 * kerncache-observe runs a command and tells libkerncache of every path that it and its descendants
 * ask for. It is a process of its own because it adopts the command's orphans, or as a tracer gets
 * a SIGCHLD for every stop, and must be the only one to wait. A library cannot ask that of its
 * host.
 *
 * With --check alone, it prints the way in which it would observe, or else why it cannot.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "client/helpers/observe/address_space.h"
#include "client/helpers/observe/calls.h"
#include "client/helpers/observe/inherited.h"
#include "client/helpers/observe/inputs.h"
#include "client/helpers/observe/notifications.h"
#include "client/helpers/observe/packets.h"
#include "client/helpers/observe/paths.h"
#include "client/helpers/observe/report.h"
#include "client/helpers/observe/tracer.h"
#include "client/helpers/observe/writes.h"
#include "client/helpers/stages/stages.h"
#include "common/base/cleanup.h"
#include "common/base/descriptors.h"
#include "common/fs/text_file.h"

#define EXIT_CANNOT_RUN 127 /* as a shell has it */

enum way {
    UNOBSERVED,
    NOTIFICATIONS,
    PTRACE,
};

static struct kc_observe_setup setup;
static bool has_inherited;
static enum way way;
static int listener_fd = -1;

static _Noreturn void finish(int wait_status)
{
    char text[32];
    struct rusage usage = {0};
    getrusage(RUSAGE_CHILDREN, &usage);
    snprintf(text, sizeof(text), "%ld", usage.ru_maxrss * 1024);
    kc_packet_send(KC_OBSERVE_PEAK, text);
    snprintf(text, sizeof(text), "%d", wait_status);
    kc_packet_send(KC_OBSERVE_ENDED, text);
    _exit(EXIT_SUCCESS);
}

static _Noreturn void give_up(const char *what, const char *subject)
{
    fprintf(stderr, "cannot %s %s: %m\n", what, subject);
    finish(W_EXITCODE(EXIT_CANNOT_RUN, 0));
}

/* Takes one of the library's first packets, with `count` descriptors. */
static void receive_setup(int *fds, size_t count)
{
    if (!kc_receive_fds(STDIN_FILENO, &setup, sizeof(setup), fds, count))
        _exit(EXIT_FAILURE);
}

/* Takes the command's output streams as this process's own. Returns its standard input. */
static int set_up_streams(void)
{
    int fds[2];
    receive_setup(fds, 2);
    if (dup2(fds[0], STDOUT_FILENO) < 0 || dup2(fds[1], STDERR_FILENO) < 0)
        _exit(EXIT_FAILURE);
    if (!setup.inherits)
        kc_close_inherited();
    if (!setup.has_input)
        return open("/dev/null", O_RDONLY | O_CLOEXEC);
    receive_setup(fds, 1);
    return fds[0];
}

/*
 * A terminal lets only its foreground process group read, and sends Ctrl-C there, so the command
 * goes into the caller's. The observer stays outside, to tell how the command ended. It leaves the
 * session too: when a group loses its last parent within that, and has a stopped process, the
 * kernel sends SIGHUP to all of it.
 */
static pid_t fork_into_callers_group(void)
{
    setpgid(0, setup.process_group);
    pid_t child = fork();
    if (child != 0)
        setsid();
    for (int number = 1; child == 0 && number < NSIG; number++)
        if (sigismember(&setup.ignored_signals, number) == 1)
            signal(number, SIG_IGN);
    return child;
}

/* In this process, as a program of ours would be in the trace. Returns if nvcc is to run whole. */
static void run_stages(int library_fd, char **command)
{
    int status = kc_stages_run(command, &setup.stages);
    if (status == KC_STAGES_DECLINED)
        return;
    dup2(library_fd, STDIN_FILENO);
    kc_packet_send(KC_OBSERVE_STAGED, "");
    _exit(status);
}

static void report_unobserved(const char *reason)
{
    kc_packet_send(setup.needs_trace ? KC_OBSERVE_REFUSED : KC_OBSERVE_UNCACHEABLE, reason);
    if (setup.needs_trace)
        _exit(EXIT_FAILURE);
}

/* The child's side of choose_way(). With nobody to answer, a filter would fail every file call. */
static void install_filter(int parent_fd)
{
    while (read(parent_fd, &way, sizeof(way)) == sizeof(way)) {
        if (way == UNOBSERVED || (way == PTRACE && kc_calls_trap(has_inherited, false) == 0))
            return;
        if (way == PTRACE) {
            report_unobserved("seccomp filters are not permitted here");
            return;
        }
        KC_CLEANUP(kc_closep) int fd = kc_calls_trap(has_inherited, true);
        if (fd >= 0 && kc_send_fds(parent_fd, &(struct iovec){&(char){0}, 1}, 1, fd, -1))
            return;
        if (fd >= 0 || write(parent_fd, "", 1) != 1)
            break;
    }
    _exit(EXIT_CANNOT_RUN);
}

static _Noreturn void become_command(int parent_fd, int input_fd, char **command)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    install_filter(parent_fd);
    close(open("/dev/null", O_RDONLY | O_CLOEXEC)); /* for kc_calls_finish() */
    if (!command)
        _exit(EXIT_SUCCESS);
    int library_fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (dup2(input_fd, STDIN_FILENO) == STDIN_FILENO) {
        if (way != UNOBSERVED && setup.stages.most > 0) /* else nothing ends those that are left */
            run_stages(library_fd, command);
        execvp(command[0], command);
    }
    fprintf(stderr, "cannot run %s: %m\n", command[0]);
    _exit(EXIT_CANNOT_RUN);
}

static void propose(int child_fd, enum way proposed)
{
    way = proposed;
    send(child_fd, &way, sizeof(way), MSG_NOSIGNAL); /* a child that is dead is waited for next */
}

static const char *why_unobserved(pid_t child)
{
    KC_BUFFER(scope);
    if (kc_address_space_permits(child, false))
        return "neither seccomp's notifications nor ptrace can be used here";
    if (atoi(kc_text_file_read(&scope, "/proc/sys/kernel/yama", "ptrace_scope")) > 1)
        return "kernel.yama.ptrace_scope is above 1";
    return "reading its memory is not permitted here";
}

static void choose_way(pid_t child, int child_fd)
{
    if (kc_notifications_are_supported() && kc_address_space_permits(child, true)) {
        /* A process can have only one listener, which a container's manager may be. */
        propose(child_fd, NOTIFICATIONS);
        if (kc_receive_fds(child_fd, &(char){0}, 1, &listener_fd, 1))
            return;
    }
    bool is_traced = kc_address_space_permits(child, false) && kc_tracer_attach(child);
    if (!is_traced)
        report_unobserved(why_unobserved(child));
    propose(child_fd, is_traced ? PTRACE : UNOBSERVED);
}

/* Returns the command's wait status. If it is observed, what it leaves running is killed. */
static int run(int input_fd, char **command)
{
    int ends[2];
    pid_t child = -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0)
        child = setup.inherits ? fork_into_callers_group() : fork();
    if (child < 0)
        give_up("start", "the command");
    close(ends[child == 0]);
    if (child == 0)
        become_command(ends[0], input_fd, command);
    if (setup.traces)
        choose_way(child, ends[1]);
    else
        propose(ends[1], UNOBSERVED);

    int status = way == NOTIFICATIONS ? kc_notifications_follow(child, listener_fd)
                                      : kc_tracer_follow(child);
    if (status < 0)
        give_up("wait for", "the command");
    return status;
}

static int check(void)
{
    kc_packet_print_reason_instead();
    kc_paths_init("/dev");
    setup.traces = true;
    if (run(-1, NULL) != 0)
        return EXIT_FAILURE;
    kc_calls_finish();
    puts(way == NOTIFICATIONS ? "seccomp's notifications" : "ptrace");
    return EXIT_SUCCESS;
}

static void prepare_trace(int input_fd, const char *folder, char **argv)
{
    has_inherited = kc_inherited_init(input_fd);
    kc_paths_init(argv[2]);
    kc_report_init(setup.lists_writes);
    kc_report_links_along(folder);
    for (int i = 3; i < setup.command_index; i++) {
        char path[2 * PATH_MAX];
        snprintf(path, sizeof(path), "%s%s", argv[i][0] == '/' ? "" : folder, argv[i]);
        kc_writes_add_output(path);
    }
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--check") == 0)
        return check();
    if (argc < 4) {
        fputs(KC_OBSERVE_PROGRAM " is for libkerncache to run\n", stderr);
        return 2;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int input_fd = set_up_streams();

    char folder[PATH_MAX + 1];
    snprintf(folder, sizeof(folder), "%s/", argv[1]);
    if (chdir(folder) < 0)
        give_up("enter", argv[1]);
    if (setenv("TMPDIR", argv[2], 1) < 0)
        give_up("set", "TMPDIR");
    if (setup.traces)
        prepare_trace(input_fd, folder, argv);
    int wait_status = run(input_fd, argv + setup.command_index);
    if (way != UNOBSERVED)
        kc_calls_finish();
    kc_writes_finish(setup.lists_writes);
    kc_inputs_finish();
    finish(wait_status);
}
