/*
 * kerncache-observe runs a command and tells libkerncache of every path that it and its descendants
 * ask for. It is a process of its own because a tracer gets a SIGCHLD for every stop and must be
 * the only one to wait, which a library cannot ask of its host.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "client/helpers/observe/calls.h"
#include "client/helpers/observe/inherited.h"
#include "client/helpers/observe/inputs.h"
#include "client/helpers/observe/notifications.h"
#include "client/helpers/observe/packets.h"
#include "client/helpers/observe/paths.h"
#include "client/helpers/observe/programs.h"
#include "client/helpers/observe/report.h"
#include "client/helpers/observe/writes.h"
#include "client/helpers/stages/stages.h"
#include "common/base/cleanup.h"
#include "common/base/descriptors.h"

#define EXIT_CANNOT_RUN 127 /* as a shell has it */

static struct kc_observe_setup setup;
static const char *preload;
static bool has_inherited, uses_notifications;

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
    int status = kc_stages_run(command, &setup.stages, preload);
    if (status == KC_STAGES_DECLINED)
        return;
    dup2(library_fd, STDIN_FILENO);
    kc_packet_send(KC_OBSERVE_STAGED, "");
    _exit(status);
}

/* Waits to hear whether it is traced: without a tracer, the filter would fail every file call. */
static _Noreturn void become_command(int go_ahead, int input_fd, char **command)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    char traced;
    if (read(go_ahead, &traced, 1) != 1)
        _exit(EXIT_CANNOT_RUN);
    int listener_fd = -1;
    if (setup.traces && !traced)
        kc_packet_send(KC_OBSERVE_UNCACHEABLE, "ptrace is not permitted here");
    else if (traced && kc_calls_trap(has_inherited, uses_notifications ? &listener_fd : NULL) < 0)
        kc_packet_send(KC_OBSERVE_UNCACHEABLE, "seccomp filters are not permitted here");
    if (uses_notifications)
        kc_notifications_hand_over(listener_fd);
    int library_fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (dup2(input_fd, STDIN_FILENO) == STDIN_FILENO) {
        if (traced && setup.stages.most > 0) /* only a tracer ends the stages that are left */
            run_stages(library_fd, command);
        execvp(command[0], command);
    }
    fprintf(stderr, "cannot run %s: %m\n", command[0]);
    _exit(EXIT_CANNOT_RUN);
}

static pid_t start_command(int input_fd, char **command)
{
    int go_ahead[2];
    pid_t child = -1;
    if (pipe2(go_ahead, O_CLOEXEC) == 0)
        child = setup.inherits ? fork_into_callers_group() : fork();
    if (child < 0)
        give_up("start", command[0]);
    if (child == 0) {
        close(go_ahead[1]);
        become_command(go_ahead[0], input_fd, command);
    }

    long options = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK |
                   PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL;
    char traced = (char)(setup.traces && ptrace(PTRACE_SEIZE, child, NULL, options) == 0);
    if (write(go_ahead[1], &traced, 1) != 1)
        give_up("start", command[0]);
    return child;
}

/* Returns the command's wait status. What it leaves running dies with this process. */
static int follow(pid_t child)
{
    for (;;) {
        int status;
        pid_t thread = waitpid(-1, &status, __WALL | (uses_notifications ? WNOHANG : 0));
        if (thread == 0) {
            kc_notifications_serve();
            continue;
        }
        if (thread < 0)
            give_up("wait for", "the command");
        if (!WIFSTOPPED(status)) {
            if (thread == child)
                return status;
            continue;
        }

        int event = status >> 16;
        kc_paths_set_thread(thread);
        if (event == PTRACE_EVENT_SECCOMP)
            kc_calls_report(thread);
        else if (event == PTRACE_EVENT_EXEC)
            kc_programs_report_start(thread);
        ptrace(PTRACE_CONT, thread, NULL, (long)(event ? 0 : WSTOPSIG(status)));
    }
}

static void prepare_trace(int input_fd, const char *folder, char **argv)
{
    has_inherited = kc_inherited_init(input_fd);
    uses_notifications = setup.is_compiler && kc_notifications_init();
    preload = setup.stages.most > 0 ? kc_stages_find_preload() : NULL;
    kc_paths_init(argv[2], preload);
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
    int wait_status = follow(start_command(input_fd, argv + setup.command_index));
    kc_writes_finish(setup.lists_writes);
    kc_inputs_finish();
    finish(wait_status);
}
