#include "client/cli/commands/supervisor.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "client/cli/commands/summary.h"
#include "client/cli/manifest/manifest.h"
#include "client/lib/core/record.h"
#include "client/lib/files/job_folders.h"
#include "common/base/error.h"

/* Every rank may have a `run` of its own, so checkpoints back off to spare a shared disk. */
#define FIRST_INTERVAL_S 1
#define LAST_INTERVAL_S 128

/* Passes on the signals that processes send. Those of a terminal reach the job directly. */
static int supervise(pid_t job, const sigset_t *signals, const char *manifest)
{
    for (time_t interval_s = FIRST_INTERVAL_S;;) {
        int status;
        if (waitpid(job, &status, WNOHANG) == job)
            return status;
        siginfo_t info;
        if (sigtimedwait(signals, &info, &(struct timespec){.tv_sec = interval_s}) < 0) {
            if (manifest)
                kc_manifest_checkpoint(manifest); /* the final checkpoint reports any failure */
            interval_s = KC_MIN(2 * interval_s, LAST_INTERVAL_S);
        } else if (info.si_signo != SIGCHLD && info.si_code <= 0 && info.si_pid != job &&
                   info.si_pid != getpid()) {
            kill(job, info.si_signo);
        }
    }
}

static _Noreturn void end_as(int status)
{
    if (WIFEXITED(status))
        exit(WEXITSTATUS(status));
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* it would replace the job's core */
    signal(WTERMSIG(status), SIG_DFL);
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    raise(WTERMSIG(status));
    exit(128 + WTERMSIG(status));
}

static int begin_recording(struct kc_buffer *real, const char *manifest)
{
    int rc = kc_manifest_prepare(real, manifest);
    if (rc < 0)
        return rc;
    kc_manifest_checkpoint(real->data);
    char since[24];
    snprintf(since, sizeof(since), "%" PRIu64, kc_job_start_now() + 1);
    if (setenv(KC_RECORD_VARIABLE, real->data, 1) < 0 || setenv(KC_SINCE_VARIABLE, since, 1) < 0)
        return kc_fail_memory();
    return 0;
}

int kc_cli_supervise(const char *manifest, bool wants_summary, bool rechecks)
{
    KC_BUFFER(real);
    int rc = manifest ? begin_recording(&real, manifest) : 0;
    if (rc < 0)
        return rc;
    KC_CLEANUP(kc_summary_deinit) struct kc_summary summary = {0};
    if (wants_summary && (rc = kc_summary_begin(&summary, real.data, rechecks)) < 0) {
        if (rechecks)
            return rc;
        fprintf(stderr, "kerncache: there will be no summary: %s\n", kc_error_message());
    }

    /* A shell must see this process stop along with the job. */
    static const int stopping[] = {SIGTSTP, SIGTTIN, SIGTTOU};
    sigset_t signals, inherited;
    sigfillset(&signals);
    for (size_t i = 0; i < KC_COUNT(stopping); i++)
        sigdelset(&signals, stopping[i]);
    sigprocmask(SIG_BLOCK, &signals, &inherited);
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL); /* if ignored, the status would be lost */

    pid_t job = fork();
    if (job <= 0) {
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &inherited, NULL);
        if (job < 0)
            return kc_fail(KC_ELIMIT, "cannot start a process: %m");
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* as with a plain `run`, killing it kills the job */
        return 0;
    }

    int status = supervise(job, &signals, real.data);
    if (manifest && kc_manifest_checkpoint(real.data) < 0)
        fprintf(stderr, "kerncache: %s; keep %s" KC_JOURNAL_SUFFIX ", which is read with it\n",
                kc_error_message(), manifest);
    bool has_passed = kc_summary_end(&summary);
    end_as(status == 0 && !has_passed ? W_EXITCODE(EXIT_FAILURE, 0) : status);
}
