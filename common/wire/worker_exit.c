#include "common/wire/worker_exit.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/base/error.h"
#include "common/base/units.h"

bool kc_worker_was_killed(int status)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
    for (size_t i = 0; i < KC_COUNT(faults); i++)
        if (WTERMSIG(status) == faults[i])
            return false;
    return WIFSIGNALED(status);
}

int kc_worker_exit_error(int status, uint64_t memory_bytes)
{
    if (WIFSIGNALED(status))
        return kc_fail(KC_ECRASH, "the compiler's worker crashed with signal %d (%s)",
                       WTERMSIG(status), strsignal(WTERMSIG(status)));
    if (WEXITSTATUS(status) == KC_WORKER_OUT_OF_MEMORY)
        return kc_fail(KC_ELIMIT,
                       "the compiler ran out of memory at the limit of %s (build.max_memory)",
                       kc_format_bytes(memory_bytes).text);
    return kc_fail(KC_ECRASH, "the compiler's worker crashed with exit status %d",
                   WEXITSTATUS(status));
}
