#include "client/lib/command/execute.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "client/lib/command/fixed_names.h"
#include "client/lib/command/recipe.h"
#include "client/lib/core/lease.h"
#include "common/base/error.h"
#include "common/fs/paths.h"
#include "common/wire/wire.h"

#define HOST_OPTIONS_FILE "host-options"

void kc_command_result_deinit(struct kc_command_result *result)
{
    kc_observation_deinit(&result->run);
}

static bool is_at_or_above(const char *folder, const char *path)
{
    const char *rest = path ? kc_text_after(path, folder) : NULL;
    return rest && (*rest == '/' || !*rest);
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

/* Notes a name that was searched for as such, and leaves out folders that are only of this run. */
static void note_path(void *context, const char *path)
{
    const struct kc_execution *execution = context;
    const struct kc_scratch *scratch = execution->scratch;
    for (enum kc_search search = 0; search < KC_SEARCH_COUNT; search++) {
        const char *name = kc_text_after(path, scratch->first[search].data);
        if (name && name[0] == '/' && name[1]) {
            KC_BUFFER(searched);
            kc_recipe_put_search_folder(&searched, execution->command, search);
            kc_buffer_append(&searched, kc_span_text(name));
            if (kc_lease_mark_uncacheable(execution->lease, kc_buffer_check(&searched)) == 0)
                kc_lease_note(execution->lease, searched.data);
        }
        if (is_item_of(path, kc_environment_search_path(&execution->command->environment, search)))
            return;
    }
    bool holds_output =
        is_at_or_above(path, execution->output) && strcmp(path, execution->output) != 0;
    if (!is_at_or_above(scratch->root.data, path) && !is_at_or_above(path, scratch->root.data) &&
        !holds_output)
        kc_lease_note(execution->lease, path);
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
    if (!as_given && command->source.size > 0 && !strchr(execution->scratch->files.data, '='))
        kc_words_printf(&options, "-fdebug-prefix-map=%s=" KC_FIXED_ROOT "scratch",
                        execution->scratch->files.data);
    int rc = add_host_options(argv, execution, &options);
    return rc == 0 && argv->failed ? kc_fail_memory() : rc;
}

static int run(struct kc_observation *out, const struct kc_execution *execution, bool as_given)
{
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
        (as_given ? access(kc_buffer_text(&command->folder), X_OK) == 0 : command->uses_folder))
        folder = command->folder.data;
    struct kc_program program = {
        .argv = kc_words_list(&argv),
        .envp = kc_words_list(as_given ? &command->environment.given : &environment),
        .folder = folder ? folder : scratch->working.data,
        .scratch = scratch->files.data,
        .outputs = KC_STRINGS(execution->output),
        .inherits = execution->inherits,
        .untraced_lease = as_given ? execution->lease : NULL,
        .note = note_path,
        .context = (void *)execution,
    };
    kc_observation_deinit(out);
    kc_deadline_set_status(execution->deadline, "building");
    return kc_observe(out, &program, as_given ? NULL : execution->lease, execution->deadline);
}

/* An error at a line of the source, which names no missing file, is not of our making. */
static bool is_plain_mistake(const struct kc_command *command, const char *errors)
{
    const char *source = kc_buffer_text(&command->source);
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

static bool is_same_file(const char *a, const char *b)
{
    struct kc_stamp first, second;
    return b && kc_stamp_path(&first, a) == 0 && kc_stamp_path(&second, b) == 0 &&
           first.state == KC_FILE_REGULAR && kc_stamp_equal(&first, &second);
}

/* Returns whether its result can differ from that of the command as it was given. */
static bool find_reason_to_decline(struct kc_command_result *result,
                                   const struct kc_execution *execution)
{
    const struct kc_command *command = execution->command;
    const char *name = kc_path_base(command->argv.items[0]);
    char *reason = result->declined;
    KC_FIELDS_EACH (path, kc_buffer_span(&result->run.written), KC_TAG_PATH)
        if (!is_same_file(path.data, execution->output))
            snprintf(reason, KC_REASON_BYTES, "%.50s also writes %.150s", name,
                     kc_path_base(path.data));

    const char *working = execution->scratch->working.data;
    if (rmdir(working) < 0 || mkdir(working, 0700) < 0) {
        snprintf(reason, KC_REASON_BYTES, "%.50s also writes in its working folder", name);
        return true;
    }
    const char *wrapper = kc_compiler_find_hidden_wrapper(&command->compiler, &command->host,
                                                          kc_buffer_span(&result->run.programs));
    if (wrapper)
        snprintf(reason, KC_REASON_BYTES, "its build runs %.150s, which may read any variable",
                 wrapper);
    return wrapper && !command->environment.is_wrapped;
}

int kc_execute(struct kc_command_result *out, const struct kc_execution *execution)
{
    const struct kc_command *command = execution->command;
    memcpy(out->declined, command->declined, sizeof(out->declined));
    if (!execution->lease || command->declined[0])
        return run(&out->run, execution, true);

    int rc = run(&out->run, execution, false);
    int status = out->run.wait_status;
    if (rc < 0 || WIFSIGNALED(status))
        return rc;
    if (status == 0)
        return find_reason_to_decline(out, execution) ? run(&out->run, execution, true) : 0;
    if (is_plain_mistake(command, kc_buffer_text(&out->run.errors)))
        return 0;

    rc = run(&out->run, execution, true);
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
