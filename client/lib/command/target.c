#include "client/lib/command/target.h"

#include <stdatomic.h>
#include <stdio.h>

#include "client/lib/arguments/arguments.h"
#include "client/lib/base/process.h"
#include "client/lib/command/precompiler.h"
#include "client/lib/core/lease.h"
#include "client/lib/files/system_folders.h"
#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/fs/paths.h"
#include "common/wire/wire.h"

struct step {
    int rc;
    struct kc_buffer log; /* or the error's message */
    char declined[KC_REASON_BYTES];
};

struct builder {
    const struct kc_command *commands;
    size_t count; /* of the compiles */
    const struct kc_cache_options *options;
    struct kc_scratch scratch; /* the linker's, which gets the objects */
    struct kc_words objects;
    struct step *steps;
    struct kc_precompiler precompiler;
    struct kc_deadline deadline;

    /* The caller's callback runs on its own thread, which shares these with the others. */
    atomic_size_t next;
    atomic_bool stopping; /* steps under way may finish, and need no rebuild after the fix */
    atomic_bool canceled;
    pthread_mutex_t lock;
    char status[sizeof((struct kc_deadline){0}.status)];
};

void kc_target_deinit(struct kc_target *target)
{
    kc_buffer_deinit(&target->code);
    kc_buffer_deinit(&target->objects);
    kc_buffer_deinit(&target->log);
}

static void builder_deinit(struct builder *builder)
{
    for (size_t i = 0; builder->steps && i < builder->count; i++)
        kc_buffer_deinit(&builder->steps[i].log);
    free(builder->steps);
    kc_precompiler_deinit(&builder->precompiler);
    kc_words_deinit(&builder->objects);
    kc_scratch_deinit(&builder->scratch);
}

static int step_wait_cb(void *context, const char *status, uint64_t waited_ms)
{
    struct builder *builder = context;
    (void)waited_ms;
    pthread_mutex_lock(&builder->lock);
    snprintf(builder->status, sizeof(builder->status), "%s", status);
    pthread_mutex_unlock(&builder->lock);
    return builder->canceled;
}

static void *run_steps(void *argument)
{
    struct builder *builder = argument;
    struct kc_cache_options options = *builder->options;
    options.wait = (struct kc_wait_options){.on_wait = step_wait_cb, .context = builder};
    options.precompiler = &builder->precompiler;
    for (size_t i; !builder->stopping && (i = builder->next++) < builder->count;) {
        struct step *step = &builder->steps[i];
        KC_CLEANUP(kc_command_result_deinit) struct kc_command_result result = {0};
        step->rc =
            kc_command_run(&result, &builder->commands[i], builder->objects.items[i], &options);
        if (step->rc == 0)
            step->rc = kc_command_result_check(&result, &builder->commands[i], &step->log);
        if (step->rc < 0) {
            kc_buffer_truncate(&step->log, 0);
            kc_buffer_append(&step->log, kc_span_text(kc_error_message()));
        }
        if (!options.uncached)
            memcpy(step->declined, result.declined, sizeof(step->declined));
        if (step->rc < 0 || step->declined[0])
            builder->stopping = true;
    }
    return NULL;
}

static int join(struct builder *builder, pthread_t thread, int rc)
{
    for (;;) {
        struct timespec due = kc_timespec_of_ms(kc_wall_ms() + KC_TICK_MS);
        if (pthread_timedjoin_np(thread, NULL, &due) == 0)
            return rc;
        pthread_mutex_lock(&builder->lock);
        kc_deadline_set_status(&builder->deadline, builder->status);
        pthread_mutex_unlock(&builder->lock);
        if (rc == 0 && (rc = kc_deadline_check(&builder->deadline)) < 0)
            builder->stopping = builder->canceled = true;
    }
}

static int compile_all(struct builder *builder, size_t jobs)
{
    for (size_t i = 0; i < builder->count; i++)
        kc_words_printf(&builder->objects, "%s/%zu-%s.o", builder->scratch.files.data, i,
                        kc_path_base(kc_buffer_text(&builder->commands[i].source)));
    builder->steps = calloc(builder->count, sizeof(*builder->steps));
    KC_CLEANUP(kc_freep) pthread_t *threads = calloc(builder->count, sizeof(*threads));
    if (builder->objects.failed || !builder->steps || !threads)
        return kc_fail_memory();

    size_t started = 0;
    while (started < KC_MIN(jobs, builder->count) &&
           kc_process_start_thread(&threads[started], run_steps, builder) == 0)
        started++;
    int rc = started > 0 ? 0 : KC_ENOMEM;
    for (size_t i = 0; i < started; i++)
        rc = join(builder, threads[i], rc);
    return rc;
}

static int load(struct kc_buffer *out, const char *path, const struct kc_command *command)
{
    struct kc_stamp stamp;
    int rc = kc_stamp_load(&stamp, path, out, SIZE_MAX / 2);
    if (rc == 0 && stamp.state != KC_FILE_REGULAR)
        return kc_fail(KC_EBUILD, "%s succeeded, but wrote no output", command->argv.items[0]);
    return rc;
}

static int collect(struct kc_target *out, const struct builder *builder)
{
    for (size_t i = 0; i < builder->count; i++) {
        const struct step *step = &builder->steps[i];
        if (step->rc < 0)
            return kc_fail(step->rc, "%s", kc_buffer_text(&step->log));
        if (step->declined[0])
            memcpy(out->declined, step->declined, sizeof(out->declined));
    }
    for (size_t i = 0; i < builder->count && !out->declined[0]; i++) {
        KC_BUFFER(object);
        int rc = load(&object, builder->objects.items[i], &builder->commands[i]);
        if (rc < 0)
            return rc;
        kc_put(&out->objects, KC_TAG_PART, kc_buffer_span(&object));
        kc_buffer_append(&out->log, kc_buffer_span(&builder->steps[i].log));
    }
    return kc_buffer_check(&out->objects);
}

static int link_objects(struct kc_target *out, struct builder *builder)
{
    KC_BUFFER(output);
    kc_buffer_printf(&output, "%s/%s", builder->scratch.files.data, builder->options->file_name);
    const struct kc_command *command = &builder->commands[builder->count];
    if (builder->options->on_run)
        builder->options->on_run(builder->options->run_context, command);
    struct kc_execution execution = {.command = command,
                                     .scratch = &builder->scratch,
                                     .lease = builder->options->parent,
                                     .deadline = &builder->deadline,
                                     .output = output.data,
                                     .objects = kc_words_list(&builder->objects)};
    KC_CLEANUP(kc_command_result_deinit) struct kc_command_result result = {0};
    int rc = output.failed ? kc_fail_memory() : kc_execute(&result, &execution);
    if (rc < 0 || (rc = kc_command_result_check(&result, command, &out->log)) < 0)
        return rc;
    if (!builder->options->uncached)
        memcpy(out->declined, result.declined, sizeof(out->declined));
    return out->log.failed ? kc_fail_memory() : load(&out->code, output.data, command);
}

/* Where nothing can be observed, a build tool with a cache of its own serves the user better. */
static int check_observer(struct kc_target *out, struct builder *builder, struct kc_lease *lease)
{
    struct kc_program nothing = {.argv = KC_STRINGS("/"),
                                 .envp = KC_STRINGS(NULL),
                                 .folder = "/",
                                 .scratch = builder->scratch.files.data};
    KC_CLEANUP(kc_observation_deinit) struct kc_observation observation = {0};
    int rc = kc_observe(&observation, &nothing, lease, &builder->deadline);
    const char *cause = strstr(lease->trace.uncacheable, ": ");
    if (cause)
        snprintf(out->declined, sizeof(out->declined), "its build could not be observed%.200s",
                 cause);
    return rc;
}

static void note_compilers(struct kc_lease *lease, const struct kc_command *commands, size_t count)
{
    KC_WORDS(compilers);
    KC_WORDS(headers);
    bool lacks_compiler = false;
    for (const struct kc_command *command = commands; command < commands + count; command++) {
        lacks_compiler |= kc_command_lacks_compiler(command);
        kc_words_add_once(&compilers, kc_buffer_span(&command->compiler.path));
        kc_words_add_once(&compilers, kc_buffer_span(&command->host.path));
        kc_words_add_once(&compilers, kc_span_text(command->argv.items[0]));
        struct kc_folder_argument argument;
        for (size_t i = 0; i < command->argv.count; i++)
            if (kc_argument_is_folder(&argument, &command->argv, i, "") &&
                argument.role == KC_FOLDER_SYSTEM)
                kc_words_add_once(&headers, argument.folder);
    }
    kc_system_folders_note(&lease->trace, &compilers, &headers, lacks_compiler);
}

int kc_target_build(struct kc_target *out, const struct kc_command *commands, size_t count,
                    size_t jobs, const struct kc_cache_options *options)
{
    KC_CLEANUP(builder_deinit)
    struct builder builder = {.commands = commands,
                              .count = count - 1,
                              .options = options,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .status = "building"};
    jobs = KC_MAX(jobs, (size_t)1);
    kc_precompiler_init(&builder.precompiler, options->header, commands, builder.count, jobs);
    kc_deadline_init(&builder.deadline, &options->wait);
    int rc = kc_scratch_init(&builder.scratch, options->local_folder);
    if (rc == 0 && options->parent) {
        note_compilers(options->parent, commands, count);
        rc = check_observer(out, &builder, options->parent);
    }
    if (rc < 0 || out->declined[0] || (rc = compile_all(&builder, jobs)) < 0 ||
        (rc = collect(out, &builder)) < 0 || out->declined[0])
        return rc;
    return link_objects(out, &builder);
}
