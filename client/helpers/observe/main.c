/*
 * kerncache-observe runs a command and tells libkerncache of every path that it and its descendants
 * ask for. It is a process of its own because a tracer gets a SIGCHLD for every stop and must be
 * the only one to wait, which a library cannot ask of its host.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "client/helpers/observe/calls.h"
#include "client/helpers/observe/report.h"
#include "common/base/cleanup.h"
#include "common/base/descriptors.h"

#define EXIT_CANNOT_RUN 127 /* as a shell has it */
#define MAX_LOG_BYTES (4 << 20)

static void send_log(void)
{
    char piece[PATH_MAX];
    ssize_t size;
    for (off_t sent = 0; (size = pread(STDERR_FILENO, piece, sizeof(piece) - 1, sent)) > 0;) {
        if (sent >= MAX_LOG_BYTES) {
            kc_report_send(KC_OBSERVE_LOG, "\n(the rest is left out)\n");
            return;
        }
        piece[size] = '\0';
        kc_report_send(KC_OBSERVE_LOG, piece);
        sent += size;
    }
}

static _Noreturn void finish(int wait_status)
{
    char text[16];
    snprintf(text, sizeof(text), "%d", wait_status);
    send_log();
    kc_report_send(KC_OBSERVE_ENDED, text);
    _exit(EXIT_SUCCESS);
}

static _Noreturn void give_up(const char *what, const char *subject)
{
    fprintf(stderr, "cannot %s %s: %m\n", what, subject);
    finish(W_EXITCODE(EXIT_CANNOT_RUN, 0));
}

/* Waits to hear whether it is traced: without a tracer, the filter would fail every file call. */
static _Noreturn void become_command(int go_ahead, char **command)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    char traced;
    if (read(go_ahead, &traced, 1) != 1)
        _exit(EXIT_CANNOT_RUN);
    if (!traced)
        kc_report_send(KC_OBSERVE_BLIND, "ptrace is not permitted here");
    else if (kc_calls_trap() < 0)
        kc_report_send(KC_OBSERVE_BLIND, "seccomp filters are not permitted here");
    if (dup2(nothing, STDIN_FILENO) == STDIN_FILENO)
        execvp(command[0], command);
    fprintf(stderr, "cannot run %s: %m\n", command[0]);
    _exit(EXIT_CANNOT_RUN);
}

static pid_t start_command(char **command)
{
    int go_ahead[2];
    pid_t child = pipe2(go_ahead, O_CLOEXEC) < 0 ? -1 : fork();
    if (child < 0)
        give_up("start", command[0]);
    if (child == 0) {
        close(go_ahead[1]);
        become_command(go_ahead[0], command);
    }

    long options = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK |
                   PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL;
    char traced = (char)(ptrace(PTRACE_SEIZE, child, NULL, options) == 0);
    if (write(go_ahead[1], &traced, 1) != 1)
        give_up("start", command[0]);
    return child;
}

/* Returns the command's wait status. What it leaves running dies with this process. */
static int follow(pid_t child)
{
    for (;;) {
        int status;
        pid_t thread = waitpid(-1, &status, __WALL);
        if (thread < 0)
            give_up("wait for", "the command");
        if (!WIFSTOPPED(status)) {
            if (thread == child)
                return status;
            continue;
        }

        int event = status >> 16;
        if (event == PTRACE_EVENT_SECCOMP)
            kc_calls_report(thread);
        else if (event == PTRACE_EVENT_EXEC)
            kc_calls_report_exec(thread);
        ptrace(PTRACE_CONT, thread, NULL, (long)(event ? 0 : WSTOPSIG(status)));
    }
}

int main(int argc, char **argv)
{
    if (argc < 4) {
        fputs(KC_OBSERVE_PROGRAM " is for libkerncache to run\n", stderr);
        return 2;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    kc_close_inherited();
    int log = memfd_create("log", MFD_CLOEXEC);
    if (log < 0 || fcntl(log, F_SETFL, O_APPEND) < 0 || dup2(log, STDOUT_FILENO) < 0 ||
        dup2(log, STDERR_FILENO) < 0)
        return EXIT_FAILURE;

    char folder[PATH_MAX + 1];
    snprintf(folder, sizeof(folder), "%s/", argv[1]);
    if (chdir(folder) < 0)
        give_up("enter", argv[1]);
    if (setenv("TMPDIR", argv[2], 1) < 0)
        give_up("set", "TMPDIR");
    kc_report_init(argv[2]);
    kc_report_links_along(folder);
    finish(follow(start_command(argv + 3)));
}
