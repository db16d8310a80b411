#include "client/lib/command/execute.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "client/lib/command/fixed_names.h"
#include "client/lib/command/recipe.h"
#include "client/lib/core/lease.h"
#include "client/lib/files/virtual_files.h"
#include "common/base/checksum.h"
#include "common/base/error.h"
#include "common/fs/paths.h"
#include "common/wire/wire.h"

#define HOST_OPTIONS_FILE "host-options"

/* One run of the command. */
struct attempt {
    const struct kc_execution *execution;
    bool as_given;
    bool in_own_folder; /* and not in an empty one */
    bool missed_file;   /* it sought in the empty one what its own has */
};

void kc_command_result_deinit(struct kc_command_result *result)
{
    kc_observation_deinit(&result->run);
}

static bool is_above(const char *folder, const char *path)
{
    return kc_path_within(path, folder) && strcmp(folder, path) != 0;
}

static bool is_item_of(const char *folder, const char *list)
{
    for (const char *end; *list; list = end + (*end == ':')) {
        size_t size = (size_t)((end = strchrnul(list, ':')) - list);
        size -= size > 1 && list[size - 1] == '/';
        if (kc_span_equal(KC_SPAN(list, size), kc_span_text(folder)))
            return true;
    }
    return false;
}

static bool is_in_options(const char *path, const struct kc_command *command)
{
    KC_WORDS_EACH (option, &command->options)
        if (strstr(option, path))
            return true;
    return false;
}

static void note_virtual(const struct kc_execution *execution, struct kc_buffer *folder,
                         struct kc_span name)
{
    kc_buffer_append(folder, name);
    if (kc_lease_mark_uncacheable(execution->lease, kc_buffer_check(folder)) == 0)
        kc_lease_note(execution->lease, folder->data);
}

/* Notes what a name in the empty working folder is in the command's own. */
static void note_in_working_folder(struct attempt *attempt, const char *name)
{
    const struct kc_command *command = attempt->execution->command;
    KC_BUFFER(searched);
    KC_BUFFER(real);
    kc_recipe_put_working_folder(&searched, command);
    note_virtual(attempt->execution, &searched, kc_span_text(name));
    kc_command_resolve(command, &real, name + 1);
    attempt->missed_file |= command->folder.size > 0 && access(kc_buffer_text(&real), F_OK) == 0;
}

/* Whether a path lies on the way to an output, or to a folder whose name is not in the key. */
static bool is_on_the_way(const struct kc_execution *execution, const char *path)
{
    KC_STRINGS_EACH (output, KC_OUTPUTS_OF(execution))
        if (is_above(path, output))
            return true;
    if (execution->command->is_launched)
        KC_FIELDS_EACH (folder, kc_buffer_span(&execution->lease->trace.folders->pairs),
                        KC_TAG_FOLDER)
            if (is_above(path, folder.data))
                return true;
    return false;
}

/* The key has their words, and so their names and paths need not be the same again. */
static bool is_response_file(const struct kc_command *command, const char *path)
{
    KC_WORDS_EACH (file, &command->response_files.paths) {
        KC_BUFFER(plain);
        if (kc_path_absolute(&plain, file) == 0 && strcmp(plain.data, path) == 0)
            return true;
    }
    return false;
}

/* clang refuses a precompiled header once a source of it has another mtime. */
static void note_mtime(const struct kc_execution *execution, const char *path)
{
    const struct kc_command *command = execution->command;
    struct stat status;
    if (!command->outputs.is_header || command->compiler.family == KC_FAMILY_GCC ||
        kc_words_find(&command->options, "-fno-pch-timestamp") || stat(path, &status) < 0 ||
        !S_ISREG(status.st_mode))
        return;
    KC_BUFFER(timed);
    kc_buffer_append(&timed, kc_span_text(KC_MTIME_ROOT));
    note_virtual(execution, &timed, kc_span_text(path));
}

/* Notes a name that was searched for as such, and leaves out folders that are only of this run. */
static void note_path(void *context, const char *path)
{
    struct attempt *attempt = context;
    const struct kc_execution *execution = attempt->execution;
    const struct kc_command *command = execution->command;
    const struct kc_scratch *scratch = execution->scratch;
    for (enum kc_search search = 0; search < KC_SEARCH_COUNT; search++) {
        const char *name = kc_text_after(path, scratch->first[search].data);
        if (name && name[0] == '/' && name[1]) {
            KC_BUFFER(searched);
            kc_recipe_put_search_folder(&searched, command, search);
            /* Thousands of headers lie in a few hundred top folders, which stand for them. */
            size_t size = search >= KC_SEARCH_HEADERS ? 1 + strcspn(name + 1, "/") : strlen(name);
            note_virtual(execution, &searched, KC_SPAN(name, size));
        }
        /* gcc never looks into a folder of -I that is absent, so that absence must be noted. */
        if (is_item_of(path, kc_environment_search_path(&command->environment, search)) &&
            !is_in_options(path, command))
            return;
        if (name)
            return;
    }
    if (kc_path_within(path, scratch->root.data) && access(path, F_OK) < 0) {
        /* Any other path here comes of a search upwards, as git's. That may find anything. */
        bool is_inside = kc_path_within(path, scratch->working.data);
        note_in_working_folder(attempt, is_inside ? path + scratch->working.size : "/.");
    }
    if (kc_path_within(path, scratch->root.data) || kc_path_within(scratch->root.data, path) ||
        is_on_the_way(execution, path) || is_response_file(command, path))
        return;
    kc_lease_note(execution->lease, path);
    note_mtime(execution, path);
}

void kc_execute_add_options(struct kc_words *out, const struct kc_command *command,
                            const struct kc_lease *lease)
{
    if (command->source.size == 0)
        return;
    kc_fixed_names_add_maps(out, &lease->call->request->folders);
    /* Resolving each header's path takes most of gcc's system calls, and would undo the maps. */
    if (kc_command_host(command)->family == KC_FAMILY_GCC)
        kc_words_add(out, kc_span_text("-fno-canonical-system-headers"));
}

/* nvcc passes its arguments through a shell, so its host compiler gets these from a file. */
static int add_host_options(struct kc_words *argv, const struct kc_execution *execution,
                            const struct kc_words *options)
{
    if (execution->command->compiler.family != KC_FAMILY_NVCC || options->count == 0) {
        kc_words_extend(argv, kc_words_list(options));
        return options->failed ? kc_fail_memory() : 0;
    }
    KC_BUFFER(text);
    KC_WORDS_EACH (option, options) {
        for (const char *c = option; *c; c++)
            kc_buffer_printf(&text, "\\%c", *c);
        kc_buffer_printf(&text, "\n");
    }
    const char *folder = execution->scratch->files.data;
    if (execution->folder && strcmp(execution->folder, folder) == 0)
        kc_words_printf(argv, "-Xcompiler=@" HOST_OPTIONS_FILE);
    else
        kc_words_printf(argv, "-Xcompiler=\"@%s/" HOST_OPTIONS_FILE "\"", folder);
    return options->failed || text.failed
               ? kc_fail_memory()
               : kc_scratch_write(execution->scratch, HOST_OPTIONS_FILE, kc_buffer_span(&text));
}

static int make_argv(struct kc_words *argv, const struct kc_execution *execution, bool as_given)
{
    const struct kc_command *command = execution->command;
    if (command->is_launched) {
        kc_words_extend(argv, kc_words_list(&command->given));
        return argv->failed ? kc_fail_memory() : 0;
    }
    KC_WORDS_EACH (word, &command->argv) {
        if (strcmp(word, KC_OBJECTS_WORD) == 0)
            kc_words_extend(argv, execution->objects);
        else
            kc_words_add(argv,
                         kc_span_text(strcmp(word, KC_OUTPUT_WORD) ? word : execution->output));
        if (word == command->argv.items[0] && !as_given)
            kc_words_extend(argv, execution->first);
    }
    kc_words_extend(argv, execution->last);

    KC_WORDS(options);
    kc_words_extend(&options, kc_words_list(&command->host_options));
    if (!as_given)
        kc_execute_add_options(&options, command, execution->lease);
    /* Debug info names the working folder. Without this, no two builds would be alike. */
    if (!as_given && command->source.size > 0 && !strchr(execution->scratch->root.data, '='))
        kc_words_printf(&options, "-fdebug-prefix-map=%s=" KC_FIXED_ROOT "scratch",
                        execution->scratch->root.data);
    int rc = add_host_options(argv, execution, &options);
    return rc == 0 && argv->failed ? kc_fail_memory() : rc;
}

/* Each share of memory that the daemon has granted is for as many stages as nvcc would run. */
static bool choose_stages(struct kc_stage_options *out, const struct kc_execution *execution)
{
    const struct kc_lease *lease = execution->lease;
    if (!kc_command_find_stages(out, execution->command))
        return false;
    out->most = out->threads * KC_MAX(lease->heartbeat.shares, 1U);
    kc_checksum_add(&out->seed, kc_buffer_span(&lease->call->spec_fields));
    return true;
}

static int run(struct kc_observation *out, struct attempt *attempt)
{
    const struct kc_execution *execution = attempt->execution;
    bool as_given = attempt->as_given;
    const struct kc_command *command = execution->command;
    const struct kc_scratch *scratch = execution->scratch;
    KC_WORDS(argv);
    KC_WORDS(environment);
    int rc = make_argv(&argv, execution, as_given);
    if (!as_given)
        kc_environment_for_build(&environment, &command->environment, scratch->first);
    if (rc < 0 || environment.failed)
        return rc < 0 ? rc : kc_fail_memory();

    const char *folder = execution->folder;
    if (!folder &&
        (as_given ? access(kc_buffer_text(&command->folder), X_OK) == 0 : attempt->in_own_folder))
        folder = command->folder.data;
    struct kc_stage_options stages;
    struct kc_program program = {
        .argv = kc_words_list(&argv),
        .envp = kc_words_list(as_given ? &command->environment.given : &environment),
        .folder = folder ? folder : scratch->working.data,
        .scratch = scratch->files.data,
        .outputs = KC_OUTPUTS_OF(execution),
        .inherits = execution->inherits,
        .needs_trace = command->is_launched, /* else ranks would take the lease in turn */
        .stages = !as_given && choose_stages(&stages, execution) ? &stages : NULL,
        .has_terminal = command->is_on_terminal,
        .untraced_lease = as_given ? execution->lease : NULL,
        .note = note_path,
        .context = attempt,
    };
    kc_observation_deinit(out);
    kc_deadline_set_status(execution->deadline, "building");
    return kc_observe(out, &program, as_given ? NULL : execution->lease, execution->deadline);
}

/* Whether a failure is not of our making, as an error at a line that names no missing file. */
static bool is_plain_mistake(const struct kc_command *command, const struct kc_observation *run)
{
    const char *source = kc_buffer_text(&command->source), *errors = kc_buffer_text(&run->errors);
    if (kc_compiler_find_hidden_wrapper(&command->compiler, &command->host,
                                        kc_buffer_span(&run->programs)))
        return false; /* it may have lacked a variable */
    if (command->is_launched && !run->was_staged)
        return !command->environment.is_wrapped; /* a compiler does not mind being observed */
    if (!*source || strstr(errors, "No such file") || strstr(errors, "not found") ||
        strstr(errors, "cannot open"))
        return false;
    for (const char *line = errors, *end; *line; line = end + (*end == '\n')) {
        end = strchrnul(line, '\n');
        const char *place = kc_text_after(line, source);
        if (place && *place && strchr(":(", *place) && isdigit((unsigned char)place[1]) &&
            memmem(place, (size_t)(end - place), " error", strlen(" error")))
            return true;
    }
    return false;
}

static bool is_among(const char *path, const char *const *others)
{
    struct kc_stamp first, second;
    KC_STRINGS_EACH (other, others)
        if (kc_stamp_path(&first, path) == 0 && kc_stamp_path(&second, other) == 0 &&
            first.state == KC_FILE_REGULAR && kc_stamp_equal(&first, &second))
            return true;
    return false;
}

/* As -Wp,-v does, which then shows the folders that we put first. */
static bool prints_search_path(const struct kc_observation *run, const struct kc_scratch *scratch)
{
    for (enum kc_search search = 0; search < KC_SEARCH_COUNT; search++)
        if (strstr(kc_buffer_text(&run->errors), scratch->first[search].data))
            return true;
    return false;
}

/* Returns whether its result can differ from that of the command as it was given. */
static bool find_reason_to_decline(struct kc_command_result *result,
                                   const struct kc_execution *execution)
{
    const struct kc_command *command = execution->command;
    const char *name = kc_path_base(command->argv.items[0]);
    char *reason = result->declined;
    struct kc_span written = kc_buffer_span(&result->run.written);
    if (command->is_launched && !execution->lease->trace.uncacheable[0] &&
        kc_fields_count(written, KC_TAG_PATH) != command->output_paths.count)
        snprintf(reason, KC_REASON_BYTES, "%.50s does not write the files that it names", name);
    KC_FIELDS_EACH (path, written, KC_TAG_PATH)
        if (!is_among(path.data, KC_OUTPUTS_OF(execution)))
            snprintf(reason, KC_REASON_BYTES, "%.50s also writes %.150s", name,
                     kc_path_base(path.data));

    if (command->is_launched && prints_search_path(&result->run, execution->scratch)) {
        snprintf(reason, KC_REASON_BYTES, "%.50s prints where it searches", name);
        return true;
    }
    const char *working = execution->scratch->working.data;
    if (!command->is_launched && (rmdir(working) < 0 || mkdir(working, 0700) < 0)) {
        snprintf(reason, KC_REASON_BYTES, "%.50s also writes in its working folder", name);
        return true;
    }
    const char *wrapper = kc_compiler_find_hidden_wrapper(&command->compiler, &command->host,
                                                          kc_buffer_span(&result->run.programs));
    if (wrapper)
        snprintf(reason, KC_REASON_BYTES, "its build runs %.150s, which may read any variable",
                 wrapper);
    return wrapper && !command->environment.is_wrapped && !command->is_launched;
}

int kc_execute(struct kc_command_result *out, const struct kc_execution *execution)
{
    const struct kc_command *command = execution->command;
    memcpy(out->declined, command->declined, sizeof(out->declined));
    struct attempt as_given = {.execution = execution, .as_given = true};
    if (!execution->lease || command->declined[0])
        return run(&out->run, &as_given);

    struct attempt observed = {.execution = execution, .in_own_folder = command->uses_folder};
    int rc = run(&out->run, &observed);
    /* The trace has where the file was found, so the entry serves that folder alone. */
    observed.in_own_folder = true;
    if (rc == 0 && observed.missed_file)
        rc = run(&out->run, &observed);
    int status = out->run.wait_status;
    if (rc < 0 || WIFSIGNALED(status))
        return rc;
    if (status == 0)
        return find_reason_to_decline(out, execution) ? run(&out->run, &as_given) : 0;
    if (is_plain_mistake(command, &out->run) || kc_lease_lacked_memory(execution->lease))
        return 0;

    rc = run(&out->run, &as_given);
    if (rc == 0 && out->run.wait_status == 0)
        kc_lease_mark_uncacheable(execution->lease,
                                  kc_fail(KC_EBUILD,
                                          "%s succeeded only with its own folders and variables",
                                          kc_path_base(command->argv.items[0])));
    return rc;
}

int kc_command_result_check(const struct kc_command_result *result,
                            const struct kc_command *command, struct kc_buffer *log)
{
    KC_BUFFER(printed);
    kc_buffer_append(&printed, kc_buffer_span(&result->run.output));
    kc_buffer_append(&printed, kc_buffer_span(&result->run.errors));
    int rc = printed.failed
                 ? kc_fail_memory()
                 : kc_check_exit(result->run.wait_status, command->argv.items[0], &printed);
    kc_buffer_append(log, kc_buffer_span(&printed));
    return rc;
}
