#include "client/helpers/observe/tracer.h"

#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "client/helpers/observe/calls.h"
#include "client/helpers/observe/packets.h"
#include "client/helpers/observe/paths.h"
#include "client/helpers/observe/programs.h"

#ifdef __x86_64__
#define ARGUMENTS(r) (r).rdi, (r).rsi, (r).rdx, (r).r10, (r).r8
#else
#define ARGUMENTS(r) (r).regs[0], (r).regs[1], (r).regs[2], (r).regs[3], (r).regs[4]
#endif

bool kc_tracer_attach(pid_t child)
{
    long options = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK |
                   PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL;
    return ptrace(PTRACE_SEIZE, child, NULL, options) == 0;
}

static void report_call(pid_t thread)
{
    unsigned long index;
    struct user_regs_struct registers;
    struct iovec view = {&registers, sizeof(registers)};
    if (ptrace(PTRACE_GETEVENTMSG, thread, NULL, &index) == 0 &&
        ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &view) == 0)
        kc_calls_report(thread, index, (const uint64_t[]){ARGUMENTS(registers)});
    else if (errno != ESRCH) /* as for a thread that has been killed meanwhile */
        kc_packet_send_once(KC_OBSERVE_UNCACHEABLE, "the registers of a thread could not be read");
}

int kc_tracer_follow(pid_t child)
{
    int status;
    for (pid_t thread; (thread = waitpid(-1, &status, __WALL)) > 0;) {
        if (!WIFSTOPPED(status)) {
            if (thread == child)
                return status;
            continue;
        }

        int event = status >> 16;
        kc_paths_set_thread(thread);
        if (event == PTRACE_EVENT_SECCOMP)
            report_call(thread);
        else if (event == PTRACE_EVENT_EXEC)
            kc_programs_report_start(thread);
        ptrace(PTRACE_CONT, thread, NULL, (long)(event ? 0 : WSTOPSIG(status)));
    }
    return -1;
}
