/* kc_lease_run(): an observed command whose result is one log, and whose failure is an error. */
#include "client/lib/command/observe.h"
#include "client/lib/core/lease.h"
#include "common/base/error.h"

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
    if (rc < 0 || (rc = kc_check_exit(observation.wait_status, argv[0], &observation.errors)) < 0)
        return rc;
    char *copy = strdup(kc_buffer_text(&observation.errors));
    if (!copy)
        return kc_fail_memory();
    *log = copy;
    return 0;
}
