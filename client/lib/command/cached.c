#include "client/lib/command/cached.h"

#include <stdio.h>
#include <sys/wait.h>

#include "client/lib/base/output_file.h"
#include "client/lib/command/precompiled.h"
#include "client/lib/command/recipe.h"
#include "client/lib/core/lease.h"
#include "client/lib/core/result.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

/* The artifact's first part is the output, and its log is the standard error. */
#define CODE_PART "code"
#define OUTPUT_PART "stdout"
#define EXECUTABLE_PART "executable" /* empty, and there only for an output that is */

#define FAILED W_EXITCODE(1, 0)

static int restore(struct kc_command_result *out, const struct kc_result *result,
                   const struct kc_request *recipe, const char *output)
{
    const char *printed = kc_result_part(result, OUTPUT_PART, NULL);
    kc_folders_map_text(&recipe->folders, &out->run.output, printed ? printed : "");
    kc_buffer_append(&out->run.errors, kc_span_text(kc_result_log(result)));
    if (out->run.output.failed || out->run.errors.failed)
        return kc_fail_memory();
    struct kc_span code;
    code.data = kc_result_code(result, &code.size);
    return kc_output_file_write(output, code, kc_result_part(result, EXECUTABLE_PART, NULL));
}

static bool is_text(const struct kc_buffer *stream)
{
    return strlen(kc_buffer_text(stream)) == stream->size;
}

static int add_parts(struct kc_lease *lease, const struct kc_observation *run, const char *output)
{
    KC_BUFFER(code);
    KC_BUFFER(printed);
    struct kc_stamp stamp;
    kc_folders_fix_text(&lease->call->request->folders, &printed, kc_buffer_text(&run->output));
    int rc = kc_stamp_load(&stamp, output, &code, KC_MAX_ARTIFACT_BYTES);
    if (rc == 0 &&
        (stamp.state != KC_FILE_REGULAR || !is_text(&run->output) || !is_text(&run->errors)))
        rc = kc_fail(KC_EINVAL, "a command wrote no output file, or printed what is not text");
    if (rc < 0 || (rc = kc_buffer_check(&printed)) < 0 ||
        (rc = kc_lease_add_part(lease, CODE_PART, code.data, code.size)) < 0 ||
        (rc = kc_lease_add_part(lease, OUTPUT_PART, printed.data, printed.size)) < 0)
        return rc;
    return access(output, X_OK) == 0 ? kc_lease_add_part(lease, EXECUTABLE_PART, "", 0) : 0;
}

/* Waiters get only a log of a failure. If there is more to it, they run the command themselves. */
static void hand_in(struct kc_lease *lease, const struct kc_observation *run, const char *output)
{
    if (run->wait_status == FAILED && run->output.size == 0 && is_text(&run->errors))
        kc_lease_fail(lease, kc_buffer_text(&run->errors));
    if (run->wait_status == 0 &&
        kc_lease_mark_uncacheable(lease, add_parts(lease, run, output)) == 0)
        kc_lease_publish(lease, kc_buffer_text(&run->errors), NULL);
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
    if ((rc = kc_execute(out, &execution)) < 0 || !lease || out->declined[0])
        return rc;
    hand_in(lease, &out->run, output);
    if (precompiled.is_missing && out->run.wait_status == 0 && !lease->trace.uncacheable[0])
        kc_precompiler_after(options->precompiler, &precompiled.header_command);
    return 0;
}

int kc_command_run(struct kc_command_result *out, const struct kc_command *command,
                   const char *output, const struct kc_cache_options *options)
{
    if (options->uncached || command->declined[0] || !output) {
        int rc = build(out, command, output, options, NULL);
        if (!output)
            snprintf(out->declined, sizeof(out->declined), "it names no output with -o");
        return rc;
    }

    KC_BUFFER(name);
    if (command->source.size > 0)
        kc_buffer_printf(&name, "%s.o", kc_path_base(command->source.data));
    else
        kc_buffer_append(&name, kc_span_text(kc_path_base(output)));
    KC_CLEANUP(kc_request_freep) struct kc_request *recipe = NULL;
    int rc = name.failed ? kc_fail_memory() : kc_recipe_new(&recipe, name.data, command, 1);
    if (rc < 0 || (rc = kc_request_set_parent(recipe, options->parent, NULL)) < 0)
        return rc;
    recipe->wait = options->wait;
    if (options->parent)
        recipe->counts_as = options->parent->call->request->counts_as;

    KC_CLEANUP(kc_result_freep) struct kc_result *result = NULL;
    KC_CLEANUP(kc_lease_freep) struct kc_lease *lease = NULL;
    rc = kc_lease_claim(recipe, false, &result, &lease);
    if (rc == KC_EBUILD) {
        out->run.wait_status = FAILED;
        kc_buffer_append(&out->run.errors, kc_span_text(kc_error_message()));
        return kc_buffer_check(&out->run.errors);
    }
    if (rc < 0)
        return rc;
    return result ? restore(out, result, recipe, output)
                  : build(out, command, output, options, lease);
}
