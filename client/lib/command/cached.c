#include "client/lib/command/cached.h"

#include <stdio.h>
#include <sys/wait.h>

#include "client/lib/command/demand.h"
#include "client/lib/command/launched.h"
#include "client/lib/command/parts.h"
#include "client/lib/command/precompiled.h"
#include "client/lib/command/recipe.h"
#include "client/lib/core/lease.h"
#include "client/lib/core/result.h"
#include "client/lib/recheck/options.h"
#include "common/base/error.h"

/* Waiters get only a log of a failure. That of a launched command ends with this and the status. */
#define STATUS_LINE "\nexit status "

#define AGAIN 1 /* in place of an error: it was killed for lack of memory */

/* If there is more to a failure, the waiters run the command themselves. */
static void hand_in_failure(struct kc_lease *lease, const struct kc_command *command,
                            struct kc_command_result *result)
{
    const struct kc_observation *run = &result->run;
    KC_BUFFER(log);
    kc_buffer_append(&log, kc_buffer_span(&run->errors));
    if (command->is_launched)
        kc_buffer_printf(&log, STATUS_LINE "%d", WEXITSTATUS(run->wait_status));
    bool is_shared = (command->is_launched ? kc_launched_shares_failure(command, run)
                                           : WEXITSTATUS(run->wait_status) == 1) &&
                     run->output.size == 0 && kc_buffer_is_text(&log) && !log.failed;
    if (WIFEXITED(run->wait_status) && (is_shared || kc_lease_rechecks(lease)))
        kc_lease_fail(lease, kc_buffer_text(&log));
    else if (command->is_launched)
        snprintf(result->declined, sizeof(result->declined),
                 "it failed in a way that another run may not");
}

static int restore_failure(struct kc_observation *run, const struct kc_command *command)
{
    const char *log = kc_error_message(), *line = strrchr(log, '\n');
    const char *status = line && command->is_launched ? kc_text_after(line, STATUS_LINE) : NULL;
    if (command->is_launched && !status)
        return kc_fail(KC_ELIMIT, "the log of the build that it waited for is cut short");
    run->wait_status = W_EXITCODE(status ? atoi(status) : 1, 0);
    kc_buffer_append(&run->errors, status ? KC_SPAN(log, (size_t)(line - log)) : kc_span_text(log));
    return kc_buffer_check(&run->errors);
}

static void keep_key(struct kc_command_result *out, const struct kc_result *result)
{
    snprintf(out->key, sizeof(out->key), "%s", result ? kc_result_key(result) : "");
    out->was_fetched = result && kc_result_outcome(result) == KC_OUTCOME_FETCHED;
}

static void hand_in(const struct kc_execution *execution, struct kc_command_result *out,
                    struct kc_result **result)
{
    const struct kc_observation *run = &out->run;
    const struct kc_command *command = execution->command;
    struct kc_lease *lease = execution->lease;
    bool is_built = run->wait_status == 0;
    int rc = is_built && command->is_launched ? kc_launched_check(command, run, lease) : 0;
    if (is_built && rc == 0 && !lease->trace.uncacheable[0])
        rc = kc_parts_add(lease, command, run, KC_OUTPUTS_OF(execution));
    kc_lease_mark_uncacheable(lease, rc);
    if (command->is_launched) {
        /* This comes before the artifact has its folders. */
        kc_launched_note_surroundings(lease, command, run);
        kc_lease_mark_uncacheable(lease, kc_parts_add_folders(lease));
    }
    if (is_built)
        kc_lease_publish(lease, kc_buffer_text(&run->errors), result);
    else
        hand_in_failure(lease, command, out);
}

/* A compiler that is killed cannot remove what it has half written. */
static int execute_whole(struct kc_command_result *out, const struct kc_execution *execution)
{
    const struct kc_words *paths = &execution->command->output_paths;
    KC_CLEANUP(kc_freep) struct kc_stamp *before = calloc(paths->count + 1, sizeof(*before));
    if (!before)
        return kc_fail_memory();
    for (size_t i = 0; i < paths->count; i++)
        kc_stamp_path(&before[i], paths->items[i]);

    int rc = kc_execute(out, execution);
    for (size_t i = 0; i < paths->count && (rc < 0 || WIFSIGNALED(out->run.wait_status)); i++) {
        struct kc_stamp now;
        if (kc_stamp_path(&now, paths->items[i]) == 0 && !kc_stamp_equal(&now, &before[i]))
            unlink(paths->items[i]);
    }
    if (rc == 0 && execution->command->is_launched && out->run.is_cut_short)
        return kc_fail(KC_ELIMIT, "what it prints is past the limit of %zu MiB",
                       KC_MAX_STREAM_BYTES >> 20);
    return rc;
}

/* `lease` is the command's own, its parent's, or NULL. */
static void excuse_from_recheck(struct kc_lease *lease, const struct kc_command *command)
{
    if (!kc_lease_rechecks(lease))
        return;
    const char *excuse =
        command->outputs.is_header
            ? "a precompiled header holds the compiler's addresses"
            : kc_options_find_excuse(&command->options, command->compiler.family == KC_FAMILY_NVCC,
                                     kc_command_host(command)->family == KC_FAMILY_GCC);
    if (excuse)
        lease->call->recheck.excuse = excuse;
}

/* To repeat its hit, a launched command must name the first builder's folders, and not its own. */
static int execute_recheck(struct kc_command_result *out, const struct kc_execution *execution)
{
    struct kc_recheck *recheck = &execution->lease->call->recheck;
    struct kc_command command = *execution->command; /* it borrows all */
    excuse_from_recheck(execution->lease, &command);
    KC_BUFFER(own);
    kc_parts_put_folders(&own, execution->lease);
    struct kc_span first =
        kc_get_paired(kc_buffer_span(&recheck->hit), KC_TAG_PART_NAME, KC_FOLDERS_PART);
    if (!command.is_launched || kc_span_equal(kc_buffer_span(&own), first))
        return execute_whole(out, execution);

    KC_WORDS(words);
    kc_words_add(&words, kc_span_text(command.given.items[0]));
    if (kc_command_host(&command)->family != KC_FAMILY_OTHER &&
        !kc_words_find(&command.options, "-ffile-prefix-map -fmacro-prefix-map") &&
        kc_options_map_folders(&words, kc_buffer_span(&own), first,
                               command.compiler.family == KC_FAMILY_NVCC)) {
        kc_words_extend(&words, kc_words_list(&command.given) + 1);
        command.given = words;
        struct kc_execution mapped = *execution;
        mapped.command = &command;
        int rc = words.failed ? kc_fail_memory() : execute_whole(out, &mapped);
        /* A compiler that fails may only be too old for those options. */
        if (rc < 0 || out->run.wait_status == 0 || WIFSIGNALED(out->run.wait_status))
            return rc;
    }
    recheck->excuse = "its compiler cannot be given the first builder's folders";
    return execute_whole(out, execution);
}

static int build(struct kc_command_result *out, const struct kc_command *command,
                 const char *output, const struct kc_cache_options *options, struct kc_lease *lease)
{
    KC_CLEANUP(kc_scratch_deinit) struct kc_scratch scratch = {0};
    int rc = kc_scratch_init(&scratch, options->local_folder);
    if (rc < 0)
        return rc;

    if (options->on_run)
        options->on_run(options->run_context, command);
    struct kc_deadline deadline;
    kc_deadline_init(&deadline, &options->wait);
    struct kc_execution execution = {.command = command,
                                     .scratch = &scratch,
                                     .lease = lease,
                                     .deadline = &deadline,
                                     .output = output,
                                     .inherits = options->inherits};
    KC_CLEANUP(kc_precompiled_deinit) struct kc_precompiled precompiled = {0};
    if (lease && options->precompiler)
        kc_precompiled_find(&precompiled, options->precompiler, &execution);
    execution.first = kc_words_list(&precompiled.options);
    rc = kc_lease_rechecks(lease) ? execute_recheck(out, &execution)
                                  : execute_whole(out, &execution);
    if (rc < 0 || !lease || out->declined[0])
        return rc;
    if (out->run.wait_status != 0 && kc_lease_lacked_memory(lease))
        return AGAIN;
    KC_CLEANUP(kc_result_freep) struct kc_result *result = NULL;
    hand_in(&execution, out, options->wants_key ? &result : NULL);
    keep_key(out, result);
    out->was_built = !kc_lease_rechecks(lease);
    if (precompiled.is_missing && out->run.wait_status == 0 && !lease->trace.uncacheable[0])
        kc_precompiler_after(options->precompiler, &precompiled.header_command);
    return 0;
}

static int restore_or_build(struct kc_command_result *out, const struct kc_command *command,
                            const char *output, const struct kc_cache_options *options,
                            const struct kc_request *recipe)
{
    KC_CLEANUP(kc_result_freep) struct kc_result *result = NULL;
    KC_CLEANUP(kc_lease_freep) struct kc_lease *lease = NULL;
    int rc = kc_lease_claim(recipe, options->no_build, &result, &lease);
    if (rc < 0)
        return rc == KC_EBUILD ? restore_failure(&out->run, command) : rc;
    if (!result)
        return build(out, command, output, options, lease);
    keep_key(out, result);
    if (options->explain)
        return 0;
    const struct kc_execution hit = {.command = command, .output = output};
    return kc_parts_restore(&out->run, command, result, &recipe->folders, KC_OUTPUTS_OF(&hit));
}

int kc_command_run(struct kc_command_result *out, const struct kc_command *command,
                   const char *output, const struct kc_cache_options *options)
{
    excuse_from_recheck(options->parent, command);
    bool has_output = output || command->is_launched;
    if (options->uncached || command->declined[0] || !has_output) {
        int rc = build(out, command, output, options, NULL);
        if (!has_output)
            snprintf(out->declined, sizeof(out->declined), "it names no output with -o");
        return rc;
    }

    KC_BUFFER(name);
    kc_command_put_name(&name, command, output);
    KC_CLEANUP(kc_request_freep) struct kc_request *recipe = NULL;
    int rc = name.failed ? kc_fail_memory() : kc_recipe_new(&recipe, name.data, command, 1);
    if (rc < 0 || (rc = kc_request_set_parent(recipe, options->parent, NULL)) < 0)
        return rc;
    recipe->wait = options->wait;
    recipe->background = options->background;
    recipe->no_wait = options->no_wait;
    recipe->explain = options->explain;
    if (options->parent)
        recipe->counts_as = options->parent->call->request->counts_as;

    recipe->demand = kc_command_demand(command);
    recipe->demand.may_retry = true;
    if ((rc = restore_or_build(out, command, output, options, recipe)) != AGAIN)
        return rc;
    kc_command_result_deinit(out);
    *out = (struct kc_command_result){0};
    recipe->demand.may_retry = false;
    recipe->demand.alone = true;
    return restore_or_build(out, command, output, options, recipe);
}
