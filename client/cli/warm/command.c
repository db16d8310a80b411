#include "client/cli/warm/command.h"

#include <stdio.h>
#include <sys/resource.h>

#include "client/cli/warm/outputs.h"
#include "client/cli/warm/workspace.h"
#include "client/lib/command/launched.h"
#include "client/lib/command/record_command.h"
#include "common/base/error.h"
#include "common/fs/paths.h"
#include "common/wire/protocol.h"

#define MAX_DEPTH 16 /* of commands that read another's output; it ends a cycle */
#define NICENESS 10  /* behind the builds that somebody waits for */

/* One run of a task's command. */
struct run {
    struct kc_task *task;
    const struct kc_warming *warming;
    unsigned depth; /* 0 unless it is run for its output, which another command reads */
    struct kc_workspace workspace;
    struct kc_command command;
    struct kc_command_result result;
};

static void run_deinit(struct run *run)
{
    kc_command_result_deinit(&run->result);
    kc_command_deinit(&run->command);
    kc_workspace_deinit(&run->workspace);
}

static int execute(struct run *run);

/* Of several tasks that make this output, the one for the reader's architecture. */
static struct kc_task *find_producer(size_t *index, const struct run *run, const json_t *checksum)
{
    const json_t *arch = json_object_get(run->task->entry, "arch");
    struct kc_task *found = NULL;
    for (size_t i = 0; i < run->warming->task_count; i++) {
        struct kc_task *task = &run->warming->tasks[i];
        const json_t *outputs = json_object_get(task->entry, "outputs");
        bool fits = json_equal(arch, json_object_get(task->entry, "arch"));
        for (size_t j = 0; j < json_array_size(outputs); j++) {
            if (task == run->task || !json_equal(json_array_get(outputs, j), checksum) ||
                (found && !fits))
                continue;
            found = task;
            *index = j;
            if (fits)
                return found;
        }
    }
    return found;
}

/* The daemon builds the producer once, whichever task asks first. */
// NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds it.
static int add_input(struct run *run, const json_t *input)
{
    KC_JSON_MEMBER(file, input, "file");
    const char *name = kc_path_base(kc_buffer_text(&file));
    size_t index = 0;
    KC_CLEANUP(run_deinit)
    struct run producer = {.task = find_producer(&index, run, json_object_get(input, "checksum")),
                           .warming = run->warming,
                           .depth = run->depth + 1};
    if (!producer.task || producer.depth > MAX_DEPTH)
        return kc_fail(KC_CANNOT_WARM, "it reads %s, which no recorded command makes", name);
    int rc = execute(&producer);
    if (rc == 0 && index >= producer.command.outputs.products)
        rc = kc_fail(KC_EINVAL, "it has fewer outputs than its entry lists");
    if (rc < 0)
        return kc_fail(rc, "it reads %s, from %s: %s", name, kc_buffer_text(&producer.task->label),
                       kc_error_message());

    KC_BUFFER(bytes);
    rc = kc_stamp_load(&(struct kc_stamp){0}, producer.command.output_paths.items[index], &bytes,
                       KC_MAX_ARTIFACT_BYTES);
    return rc < 0 ? rc : kc_workspace_add(&run->workspace, file.data, kc_buffer_span(&bytes));
}

static int check_compilers(const json_t *compilers, const struct kc_command *command)
{
    for (size_t i = 0; i < json_array_size(compilers); i++) {
        const char *path = kc_buffer_text(i == 0 ? &command->compiler.path : &command->host.path);
        const json_t *recorded = json_object_get(json_array_get(compilers, i), "checksum");
        KC_BUFFER(checksum);
        if (kc_manifest_checksum(&checksum, path) < 0 ||
            strcmp(checksum.data, json_string_value(recorded)) != 0)
            return kc_fail(KC_ETOOLCHAIN,
                           "the compiler %s is not the one that the job used; if the job has "
                           "changed too, record it anew",
                           path);
    }
    return 0;
}

static int examine(struct kc_command *command, const struct kc_workspace *workspace)
{
    const json_t *entry = workspace->entry;
    kc_json_get_words(&command->argv, json_object_get(entry, "command"));
    kc_json_get_words(&command->environment.given, json_object_get(entry, "environment"));
    int rc = kc_workspace_put_working_folder(&command->folder, workspace);
    if (rc < 0 || (rc = kc_launched_examine(command)) < 0)
        return rc;
    if (command->declined[0])
        return kc_fail(KC_EINVAL, "%s", command->declined);
    rc = check_compilers(json_object_get(entry, "compilers"), command);
    return rc < 0 ? rc : kc_outputs_redirect(command, workspace);
}

/* On Linux this is for the calling thread, and the compiler that it starts. */
static void lower_priority(void *context, const struct kc_command *command)
{
    (void)context, (void)command;
    setpriority(PRIO_PROCESS, 0, KC_MAX(getpriority(PRIO_PROCESS, 0), NICENESS));
}

static int execute(struct run *run)
{
    int rc = kc_workspace_init(&run->workspace, run->task->entry, run->task->texts);
    const json_t *inputs = json_object_get(run->workspace.entry, "inputs");
    for (size_t i = 0; i < json_array_size(inputs) && rc == 0; i++)
        rc = add_input(run, json_array_get(inputs, i));
    if (rc < 0 || (rc = kc_workspace_acquire(&run->workspace)) < 0 ||
        (rc = examine(&run->command, &run->workspace)) < 0)
        return rc;

    struct kc_cache_options options = {.wants_key = true,
                                       .background = true,
                                       .no_wait = run->warming->no_wait,
                                       .on_run = run->warming->is_prefetch ? NULL : lower_priority,
                                       .explain = run->warming->check != NULL};
    rc = kc_command_run(&run->result, &run->command, NULL, &options);
    /* A check needs a producer's output too. Only the lookup above asks the cluster tier. */
    if (rc == 0 && options.explain && run->depth > 0) {
        options = (struct kc_cache_options){.background = true, .no_build = true};
        rc = kc_command_run(&run->result, &run->command, NULL, &options);
    }
    KC_BUFFER(log);
    if (rc < 0 || (rc = kc_command_result_check(&run->result, &run->command, &log)) < 0)
        return rc;
    if (run->result.was_built)
        run->task->was_built = true;
    return run->result.declined[0] ? kc_fail(KC_CANNOT_WARM, "%s", run->result.declined) : 0;
}
// NOLINTEND(misc-no-recursion)

int kc_task_warm_command(struct kc_task *task, const struct kc_warming *warming)
{
    KC_CLEANUP(run_deinit) struct run run = {.task = task, .warming = warming};
    int rc = execute(&run);
    if (rc < 0)
        return rc;
    snprintf(task->key, sizeof(task->key), "%s", run.result.key);
    task->was_fetched |= run.result.was_fetched;
    return 0;
}
