#include "client/cli/warm/prefetch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "client/cli/warm/runner.h"
#include "client/cli/warm/written.h"
#include "client/lib/base/disabled_hooks.h"
#include "client/lib/command/scratch.h"
#include "client/lib/core/call.h"
#include "client/lib/core/events.h"
#include "client/lib/core/record.h"
#include "client/lib/files/job_folders.h"
#include "client/lib/gpu/gpu.h"
#include "common/base/checksum.h"
#include "common/base/descriptors.h"

/* An abstract socket's name is a lock that is local to the node and leaves no file behind. */
static bool lock_until_exit(const char *real_path)
{
    uint64_t checksum = 0;
    kc_checksum_add(&checksum, kc_span_text(real_path));
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "kerncache-prefetch-%u-%" PRIx64,
             geteuid(), checksum);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool is_locked = bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0;
    if (!is_locked)
        kc_closep(&fd);
    return is_locked;
}

/* An entry that spells its architecture out may be for an older GPU of the same generation. */
static bool runs_on(const struct kc_arch *gpu, const char *name)
{
    struct kc_arch arch;
    return !gpu->number || !name || kc_arch_parse(&arch, name) < 0 ||
           (arch.number / 10 == gpu->number / 10 && arch.number <= gpu->number);
}

static bool may_be_asked_for(const struct kc_task *task, const struct kc_arch *gpu)
{
    static const unsigned hooks[KC_SECTION_COUNT] = {[KC_SECTION_KERNELS] = KC_HOOK_NVRTC,
                                                     [KC_SECTION_EXTENSIONS] = KC_HOOK_TORCH,
                                                     [KC_SECTION_COMMANDS] = KC_HOOK_COMMANDS,
                                                     [KC_SECTION_RECIPES] = KC_HOOK_TRITON};
    return !(kc_disabled_hooks() & hooks[task->section]) && !kc_task_may_fail(task) &&
           runs_on(gpu, json_string_value(json_object_get(task->entry, "arch")));
}

/* For this node's GPU, or else as the entries were recorded. */
static void warm(const char *manifest, int jobs)
{
    struct kc_arch gpu = {0};
    json_auto_t *archs = kc_gpu_default_arch(&gpu) == 0 ? json_pack("[s]", gpu.name) : NULL;
    KC_CLEANUP(kc_tasks_deinit) struct kc_tasks tasks = {0};
    if (kc_job_begin() < 0 || kc_tasks_add_manifest(&tasks, manifest, archs) < 0)
        return;
    for (size_t i = 0; i < tasks.count; i++)
        if (!may_be_asked_for(&tasks.items[i], &gpu))
            tasks.items[i].rc = KC_CANNOT_WARM;
    kc_tasks_prefetch(&tasks, (struct kc_warming){.jobs = (unsigned)KC_MAX(jobs, 0),
                                                  .waits_for_idle_cores = jobs < 0});
}

static bool leave_job(const char *folder)
{
    /* Those of an outer `run`: what is asked for here is not what a job asks for. */
    unsetenv(KC_RECORD_VARIABLE);
    unsetenv(KC_SUMMARY_VARIABLE);
    unsetenv(KC_JOB_START_VARIABLE);
    kc_written_confine(folder);
    return setenv("TMPDIR", folder, true) == 0 && setenv(KC_SPECULATIVE_VARIABLE, "1", true) == 0;
}

/* Stays to kill the builds and remove their files, so that the job's exit waits for neither. */
static void watch_over(const char *manifest, int jobs, const sigset_t *signals)
{
    KC_CLEANUP(kc_scratch_deinit) struct kc_scratch scratch = {0};
    pid_t builder = kc_scratch_init(&scratch, NULL) < 0 ? -1 : fork();
    if (builder == 0) {
        setpgid(0, 0);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        sigprocmask(SIG_UNBLOCK, signals, NULL);
        if (leave_job(scratch.files.data))
            warm(manifest, jobs);
        _exit(EXIT_SUCCESS);
    }
    if (builder < 0)
        return;
    setpgid(builder, builder);
    while (sigwaitinfo(signals, NULL) < 0)
        continue;
    kill(-builder, SIGKILL);
    waitpid(builder, NULL, 0);
}

void kc_prefetch_start(const char *manifest, int jobs)
{
    char real[PATH_MAX];
    struct stat status;
    pid_t parent = getpid();
    if (jobs == 0 || !realpath(manifest, real) || stat(real, &status) < 0 ||
        !S_ISREG(status.st_mode) || status.st_size == 0 || !lock_until_exit(real) || fork() != 0)
        return;

    int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    kc_close_inherited();
    setpgid(0, 0); /* out of reach of the terminal, and of the job's kill(0, ...) */

    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP}, NULL);
    if (null >= 0 && prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && getppid() == parent)
        watch_over(real, jobs, &signals);
    _exit(EXIT_SUCCESS);
}
