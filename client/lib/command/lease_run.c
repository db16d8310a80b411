/* kc_lease_run(): an observed command whose result is one log, and whose failure is an error. */
#include <sys/wait.h>

#include "client/lib/command/observe.h"
#include "client/lib/core/lease.h"
#include "common/base/error.h"

/* The log is handed on as a C string. */
static void remove_nuls(struct kc_buffer *log)
{
    size_t size = 0;
    for (size_t i = 0; i < log->size; i++)
        if (log->data[i])
            log->data[size++] = log->data[i];
    kc_buffer_truncate(log, size);
}

static int check_status(int wait_status, const char *program, const char *log)
{
    if (WIFSIGNALED(wait_status))
        return kc_fail(KC_ECRASH, "%s%s was ended by a signal: %s", log, program,
                       strsignal(WTERMSIG(wait_status)));
    if (wait_status != 0 && *log)
        return kc_fail(KC_EBUILD, "%s", log);
    if (wait_status != 0)
        return kc_fail(KC_EBUILD, "%s ended with status %d", program, WEXITSTATUS(wait_status));
    return 0;
}

int kc_lease_run(struct kc_lease *lease, const char *const *argv, const char *const *envp,
                 const char *folder, const char *scratch, char **log)
{
    if (!argv || !argv[0] || !envp || !folder || !*folder || !scratch || !*scratch)
        return kc_fail(KC_EINVAL, "the command, its environment or a folder is NULL or empty");

    struct kc_deadline *deadline = &lease->call->exchange.deadline;
    kc_deadline_set_status(deadline, "building");
    struct kc_program program = {
        .argv = argv, .envp = envp, .folder = folder, .scratch = scratch, .log_only = true};
    KC_CLEANUP(kc_observation_deinit) struct kc_observation observation = {0};
    int rc = kc_observe(&observation, &program, lease, deadline);
    if (rc < 0)
        return rc;

    remove_nuls(&observation.errors);
    const char *text = kc_buffer_text(&observation.errors);
    if ((rc = check_status(observation.wait_status, argv[0], text)) < 0)
        return rc;
    char *copy = strdup(text);
    if (!copy)
        return kc_fail_memory();
    *log = copy;
    return 0;
}
