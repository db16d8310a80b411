#include "client/lib/command/launched.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "client/lib/arguments/arguments.h"
#include "client/lib/command/native.h"
#include "client/lib/core/lease.h"
#include "client/lib/files/job_folders.h"
#include "client/lib/files/virtual_files.h"
#include "common/base/checksum.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

#define DECLINE(command, ...)                                                                      \
    (snprintf((command)->declined, sizeof((command)->declined), __VA_ARGS__), 0)

static int expand(struct kc_words *out, struct kc_response_files *files,
                  const struct kc_command *command)
{
    return kc_response_files_expand(out, files, &command->given, kc_buffer_text(&command->folder));
}

bool kc_launched_is_no_build(const struct kc_command *command)
{
    bool is_nvcc = strstr(kc_path_base(command->argv.items[0]), "nvcc");
    return (!is_nvcc ||
            kc_arguments_find_own(&command->argv, "--version -V -h --help --list-gpu-*")) &&
           !kc_arguments_find_source(&command->argv) &&
           !kc_arguments_find_own(&command->argv, "- @* -c -S -x*");
}

static int examine_words(struct kc_command *command)
{
    kc_command_remove_launcher(command);
    kc_words_extend(&command->given, kc_words_list(&command->argv));
    KC_WORDS(words);
    if (expand(&words, &command->response_files, command) < 0)
        return DECLINE(command, "%s", kc_error_message());
    kc_words_replace(&command->argv, &words);

    KC_WORDS(hidden);
    const struct kc_words *variables = &command->environment.given;
    KC_STRINGS_EACH (name, KC_STRINGS("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"))
        if (kc_words_value(variables, name) && strstr(command->argv.items[0], "nvcc"))
            kc_words_split(&hidden, kc_words_value(variables, name), " \t");
    const char *option = kc_outputs_find_other_effect(&command->argv);
    if (option || (option = kc_outputs_find_other_effect(&hidden)))
        return DECLINE(command, "it has the argument %.100s", option);
    if ((option =
             kc_words_find(variables, "DEPENDENCIES_OUTPUT=* SUNPRO_DEPENDENCIES=* CC_PRINT_*")))
        return DECLINE(command, "%.*s has it write another file", (int)strcspn(option, "="),
                       option);
    return kc_launched_is_no_build(command) ? DECLINE(command, "it has no source") : 0;
}

/* Compilers differ in what they do to a link or a device, and refuse to overwrite an input. */
static bool may_be_replaced(const struct kc_command *command, const char *output)
{
    struct stat status;
    if (lstat(output, &status) < 0)
        return true;
    for (size_t i = 1; i < command->argv.count; i++) {
        KC_BUFFER(input);
        if (kc_argument_is_input(&command->argv, i))
            kc_command_resolve(command, &input, command->argv.items[i]);
        if (input.size > 0 && kc_path_is_same_file(input.data, output))
            return false;
    }
    return S_ISREG(status.st_mode);
}

/* No trace holds what comes through a FIFO, and a hit would leave its writer waiting. */
static const char *find_special_input(const struct kc_command *command)
{
    for (size_t i = 1; i < command->argv.count; i++) {
        KC_BUFFER(input);
        struct stat status;
        if (kc_argument_is_input(&command->argv, i))
            kc_command_resolve(command, &input, command->argv.items[i]);
        if (input.size > 0 && stat(input.data, &status) == 0 && !S_ISREG(status.st_mode))
            return command->argv.items[i];
    }
    return NULL;
}

static int examine_outputs(struct kc_command *command)
{
    struct kc_outputs *outputs = &command->outputs;
    kc_outputs_find(outputs, &command->argv, command->compiler.family == KC_FAMILY_NVCC);
    if (outputs->paths.failed)
        return kc_fail_memory();
    if (outputs->products == 0)
        return DECLINE(command, "none of its arguments is known to be a source");

    KC_WORDS_EACH (given, &outputs->paths) {
        KC_BUFFER(path);
        kc_command_resolve(command, &path, given);
        kc_words_add(&command->output_paths, kc_buffer_span(&path));
        if (path.failed || command->output_paths.failed)
            return kc_fail_memory();
        if (!may_be_replaced(command, path.data))
            return DECLINE(command, "its output %.150s is a link, a device or an input", given);
    }
    /* These hold the paths of their headers, or the whole command line. */
    command->exact_paths |=
        outputs->is_header ||
        kc_words_find(&command->options, "*record-command-line -frecord-gcc-switches");
    return 0;
}

/* Debug info has $PWD in place of the working folder, if that leads there through a link. */
static const char *working_path(const struct kc_command *command)
{
    const char *logical = kc_words_value(&command->environment.given, "PWD");
    return logical && kc_path_is_same_file(logical, command->folder.data) ? logical
                                                                          : command->folder.data;
}

static void count_working_folder(struct kc_command *command)
{
    const char *folder = command->folder.data, *logical = working_path(command);
    if (strcmp(logical, folder) != 0 &&
        (command->exact_paths ||
         (kc_arguments_want_debug_info(&command->options) && !kc_folder_is_made_by_job(folder))))
        kc_words_printf(&command->environment.counted, "PWD=%s", logical);
}

int kc_launched_examine(struct kc_command *command)
{
    command->is_launched = command->environment.is_launched = true;
    if (command->argv.failed || command->environment.given.failed)
        return kc_fail_memory();
    int rc = examine_words(command);
    if (rc < 0 || command->declined[0] || (rc = kc_command_examine(command)) < 0 ||
        command->declined[0])
        return rc;
    if (command->compiler.path.size == 0)
        return DECLINE(command, "its compiler is not found");
    /* It must build for the GPUs in its key, and not ask a program that no trace can follow. */
    command->follows_gpu =
        command->compiler.family == KC_FAMILY_NVCC &&
        kc_words_find(&command->given, "native -arch=native --gpu-architecture=native");
    if (command->follows_gpu && (rc = kc_native_spell_out_gpus(&command->given)) < 0)
        return rc;
    const char *special = find_special_input(command);
    if (special)
        return DECLINE(command, "its input %.150s is no regular file", special);
    command->has_relative_path = command->uses_folder || command->environment.has_relative_folder;
    command->uses_folder = true;
    rc = examine_outputs(command);
    count_working_folder(command);
    return rc == 0 && command->environment.counted.failed ? kc_fail_memory() : rc;
}

void kc_launched_put_terminal(struct kc_buffer *out, const struct kc_command *command)
{
    uint64_t checksum = command->is_on_terminal;
    KC_WORDS(variables);
    KC_WORDS_EACH (variable, &command->environment.given)
        if (kc_word_matches(variable, KC_COLOR_VARIABLES) ||
            (command->is_on_terminal && kc_word_matches(variable, "TERM=* COLORTERM=* COLUMNS=*")))
            kc_words_add(&variables, kc_span_text(variable));
    kc_words_sort(&variables);
    KC_WORDS_EACH (variable, &variables)
        kc_checksum_add(&checksum, kc_span_text(variable));

    /* Long lines are cut to a width, which gcc takes from its standard input. */
    struct winsize input = {0}, errors = {0};
    if (command->is_on_terminal) {
        ioctl(STDIN_FILENO, TIOCGWINSZ, &input);
        ioctl(STDERR_FILENO, TIOCGWINSZ, &errors);
    }
    kc_buffer_printf(out, KC_VALUE_ROOT "%" PRIx64 "-%u-%u", checksum, input.ws_col, errors.ws_col);
    out->failed |= variables.failed;
}

void kc_launched_put_working_path(struct kc_buffer *out, const struct kc_command *command)
{
    uint64_t checksum = 0;
    kc_checksum_add(&checksum, kc_span_text(working_path(command)));
    kc_buffer_printf(out, KC_VALUE_ROOT "%" PRIx64, checksum);
}

/* Whether the bytes have this path with one of `ends`, or a NUL, after it. */
static bool has_path(const struct kc_buffer *bytes, const char *path, const char *ends)
{
    const char *at = kc_buffer_text(bytes), *end = at + bytes->size;
    for (size_t size = strlen(path); size > 0 && (at = memmem(at, (size_t)(end - at), path, size));
         at++)
        if (strchr(ends, at[size]))
            return true;
    return false;
}

void kc_launched_note_surroundings(struct kc_lease *lease, const struct kc_command *command,
                                   const struct kc_observation *run)
{
    KC_BUFFER(terminal);
    if (run->errors.size > 0) {
        kc_launched_put_terminal(&terminal, command);
        kc_lease_note(lease, kc_buffer_text(&terminal));
    }
    /* Debug info needs no option that we see: a wrapper, a specs file or .loc may ask for it. */
    KC_BUFFER(working);
    if (!kc_folder_is_made_by_job(command->folder.data) &&
        (has_path(&lease->artifact, working_path(command), "\"") ||
         has_path(&lease->artifact, command->folder.data, "\""))) {
        kc_launched_put_working_path(&working, command);
        kc_lease_note(lease, kc_buffer_text(&working));
    }
}

static bool has_timestamp_macro(const struct kc_lease *lease)
{
    KC_FIELDS_EACH (fixed, kc_buffer_span(&lease->trace.paths), KC_TAG_PATH) {
        KC_BUFFER(path);
        KC_BUFFER(text);
        kc_folders_to_real(lease->trace.folders, &path, fixed.data);
        /* A program or a library is past the limit, or else its text ends at an early NUL. */
        kc_stamp_load(&(struct kc_stamp){0}, kc_buffer_text(&path), &text, (size_t)4 << 20);
        if (strstr(kc_buffer_text(&text), "__TIMESTAMP__"))
            return true;
    }
    return false;
}

/* gcc takes the date and the time from SOURCE_DATE_EPOCH, but __TIMESTAMP__ from a file's mtime. */
static int check_date(const struct kc_command *command, const struct kc_lease *lease)
{
    if (!kc_words_value(&command->environment.given, "SOURCE_DATE_EPOCH"))
        return kc_fail(KC_EDENIED, "it uses the date or time, and SOURCE_DATE_EPOCH is not set");
    if (kc_command_host(command)->family != KC_FAMILY_GCC)
        return kc_fail(KC_EDENIED, "it uses the date or time, and its compiler is not gcc");
    return has_timestamp_macro(lease) || strstr(kc_buffer_text(&command->text), "__TIMESTAMP__") ||
                   kc_words_find(&command->argv, "*__TIMESTAMP__*")
               ? kc_fail(KC_EDENIED, "it uses __TIMESTAMP__")
               : 0;
}

/* In a message, a path ends at a space, punctuation or a quote, which may be UTF-8's. */
static bool is_named(const char *path, const struct kc_buffer *stream)
{
    const char *text = kc_buffer_text(stream);
    for (const char *at = text; *path && (at = strstr(at, path)); at++)
        if ((at == text || strchr(" \n('`\"\x98", at[-1])) &&
            strchr(" \n:)'\"\xe2", at[strlen(path)]))
            return true;
    return false;
}

bool kc_launched_shares_failure(const struct kc_command *command, const struct kc_observation *run)
{
    KC_WORDS_EACH (path, &command->outputs.paths)
        if (is_named(path, &run->errors))
            return false;
    return command->outputs.products == 1; /* of several, some may have been built */
}

/* The key has the words of the response files, and the trace leaves those files out. */
static int check_response_files(const struct kc_command *command)
{
    KC_WORDS(words);
    KC_CLEANUP(kc_response_files_deinit) struct kc_response_files now = {0};
    int rc = expand(&words, &now, command);
    return rc == 0 && now.checksum != command->response_files.checksum
               ? kc_fail(KC_ECANCELED, "a response file changed during the build")
               : rc;
}

int kc_launched_check(const struct kc_command *command, const struct kc_observation *run,
                      const struct kc_lease *lease)
{
    int rc = run->used_date ? check_date(command, lease) : 0;
    if (rc < 0)
        return rc;
    const char *output = command->outputs.paths.items[0];
    if (command->outputs.output_index && !command->outputs.holds_name &&
        (is_named(output, &run->errors) || is_named(output, &run->output)))
        return kc_fail(KC_EDENIED, "its messages name its output");
    return check_response_files(command);
}
