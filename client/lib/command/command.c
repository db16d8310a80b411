#include "client/lib/command/command.h"

#include <stdio.h>

#include "client/lib/arguments/arguments.h"
#include "client/lib/command/native.h"
#include "common/base/error.h"
#include "common/fs/paths.h"
#include "common/fs/stamp.h"
#include "common/wire/protocol.h"

#define HOST_COMPILER_OPTIONS "-ccbin --compiler-bindir"

void kc_command_deinit(struct kc_command *command)
{
    kc_words_deinit(&command->argv);
    kc_environment_deinit(&command->environment);
    kc_buffer_deinit(&command->folder);
    kc_words_deinit(&command->host_options);
    kc_buffer_deinit(&command->source);
    kc_buffer_deinit(&command->text);
    kc_compiler_deinit(&command->compiler);
    kc_compiler_deinit(&command->host);
    kc_buffer_deinit(&command->output);
    kc_words_deinit(&command->options);
    kc_buffer_deinit(&command->cpu);
    kc_words_deinit(&command->given);
    kc_response_files_deinit(&command->response_files);
    kc_outputs_deinit(&command->outputs);
    kc_words_deinit(&command->output_paths);
}

const struct kc_compiler *kc_command_host(const struct kc_command *command)
{
    return command->compiler.family == KC_FAMILY_NVCC ? &command->host : &command->compiler;
}

bool kc_command_lacks_compiler(const struct kc_command *command)
{
    return command->compiler.path.size == 0 || kc_command_host(command)->path.size == 0;
}

bool kc_command_find_stages(struct kc_stage_options *out, const struct kc_command *command)
{
    /* A wrapper may set variables for the stages, which the plan would not show. */
    return command->compiler.family == KC_FAMILY_NVCC &&
           kc_stage_options_find(out, &command->argv, &command->environment.given) &&
           !command->environment.is_wrapped &&
           (command->host.family == KC_FAMILY_GCC || command->host.family == KC_FAMILY_CLANG);
}

void kc_command_resolve(const struct kc_command *command, struct kc_buffer *out, const char *path)
{
    if (path[0] != '/')
        kc_buffer_printf(out, "%s/", kc_buffer_text(&command->folder));
    kc_buffer_append(out, kc_span_text(path));
}

#define DECLINE(command, ...)                                                                      \
    snprintf((command)->declined, sizeof((command)->declined), __VA_ARGS__)

void kc_command_put_name(struct kc_buffer *out, const struct kc_command *command,
                         const char *output)
{
    size_t index = command->is_launched ? kc_arguments_find_source(&command->argv) : 0;
    const char *source = index > 0 ? command->argv.items[index] : command->source.data;
    const char *suffix = command->is_launched ? command->outputs.suffix : ".o";
    if (source && *source)
        kc_buffer_printf(out, "%s%s", kc_path_base(source), suffix ? suffix : "");
    else
        kc_buffer_printf(out, "%s", kc_path_base(output ? output : command->argv.items[0]));
}

void kc_command_remove_launcher(struct kc_command *command)
{
    const struct kc_words *argv = &command->argv;
    if (argv->count < 2 || !kc_word_matches(kc_path_base(argv->items[0]), KC_LAUNCHERS) ||
        argv->items[1][0] == '-')
        return;
    KC_WORDS(rest);
    kc_words_extend(&rest, kc_words_list(argv) + 1);
    kc_words_replace(&command->argv, &rest);
}

static void replace_output(struct kc_command *command)
{
    const struct kc_words *argv = &command->argv;
    KC_WORDS(kept);
    for (size_t i = 0; i < argv->count; i++) {
        const char *word = argv->items[i];
        if (i > 0 && strcmp(argv->items[i - 1], "-o") == 0 &&
            !kc_word_matches(word, "- " KC_OUTPUT_WORD)) {
            kc_buffer_truncate(&command->output, 0);
            kc_command_resolve(command, &command->output, word);
            word = KC_OUTPUT_WORD;
        }
        kc_words_add(&kept, kc_span_text(word));
    }
    kc_words_replace(&command->argv, &kept);
}

/* A source that cannot be read is for the compiler to complain of. */
static int read_source(struct kc_command *command)
{
    size_t index = command->source.size > 0 ? 0 : kc_arguments_find_source(&command->argv);
    if (index > 0)
        kc_buffer_append(&command->source, kc_span_text(command->argv.items[index]));
    if (command->has_text || command->source.size == 0)
        return 0;

    KC_BUFFER(path);
    kc_command_resolve(command, &path, command->source.data);
    struct kc_stamp stamp;
    int rc = kc_stamp_load(&stamp, kc_buffer_text(&path), &command->text, KC_MAX_SOURCE_BYTES);
    if (rc < 0)
        DECLINE(command, "%s", kc_error_message());
    return kc_buffer_check(&path);
}

/* Macros are left out, since their values may look like anything. */
static void list_options(struct kc_command *command)
{
    struct kc_words *options = &command->options;
    kc_words_deinit(options);
    const char *const *lists[] = {kc_words_list(&command->argv) + 1,
                                  kc_words_list(&command->host_options)};
    for (size_t i = 0; i < KC_COUNT(lists); i++)
        KC_STRINGS_EACH (word, lists[i])
            if (kc_word_matches(word, "/* -I/* -L/*"))
                kc_words_add(options, kc_span_text(word));
            else if (!kc_word_matches(word, "-D* -U*"))
                kc_arguments_split(options, word);
    KC_STRINGS_EACH (name, KC_STRINGS(KC_OPTION_VARIABLES)) {
        const char *value = kc_words_value(&command->environment.given, name);
        bool is_read = command->compiler.family == KC_FAMILY_NVCC || kc_text_after(name, "CCC_");
        kc_arguments_split(options, value && is_read ? value : "");
    }
}

static int find_program(struct kc_compiler *out, const struct kc_command *command, const char *name)
{
    return kc_compiler_find(out, name,
                            kc_environment_search_path(&command->environment, KC_SEARCH_PROGRAMS),
                            kc_buffer_text(&command->folder));
}

/* nvcc takes the compiler, or the folder of a gcc. */
static int find_host_compiler(struct kc_command *command)
{
    const char *name = kc_arguments_value(&command->options, HOST_COMPILER_OPTIONS);
    if (!name && !(name = kc_words_value(&command->environment.given, "NVCC_CCBIN")))
        name = "gcc";
    KC_BUFFER(in_folder);
    kc_buffer_printf(&in_folder, "%s/gcc", name);
    bool is_folder = name[0] == '/' && access(kc_buffer_text(&in_folder), X_OK) == 0;
    return in_folder.failed
               ? kc_fail_memory()
               : find_program(&command->host, command, is_folder ? in_folder.data : name);
}

static int find_compilers(struct kc_command *command)
{
    struct kc_compiler *compiler = &command->compiler;
    bool is_nvcc = compiler->family == KC_FAMILY_NVCC;
    int rc = find_program(compiler, command, command->argv.items[0]);
    if (is_nvcc || (compiler->family == KC_FAMILY_OTHER &&
                    kc_word_matches(kc_buffer_text(&command->source), "*.cu *.cuh")))
        compiler->family = KC_FAMILY_NVCC; /* or a wrapper that takes its options */

    if (rc == 0 && compiler->family == KC_FAMILY_GCC)
        kc_native_spell_out_cpu(&command->argv, &command->environment.given);
    if (rc == 0 && compiler->family == KC_FAMILY_NVCC &&
        kc_native_spell_out_gpus(&command->argv) < 0)
        DECLINE(command, "%s", kc_error_message());
    if (rc < 0 || command->argv.failed)
        return rc < 0 ? rc : kc_fail_memory();
    list_options(command);
    return compiler->family == KC_FAMILY_NVCC ? find_host_compiler(command) : 0;
}

/* A wrapper may add options from its text, or from any variable that it reads. */
static int examine_native(struct kc_command *command)
{
    KC_WORDS(options);
    kc_words_extend(&options, kc_words_list(&command->options));
    if (command->environment.is_wrapped)
        KC_WORDS_EACH (variable, &command->environment.counted)
            kc_arguments_split(&options, variable);
    const struct kc_buffer *texts[] = {&command->compiler.text, &command->host.text};
    for (size_t i = 0; i < KC_COUNT(texts); i++)
        for (size_t at = 0; at < texts[i]->size; at += strlen(texts[i]->data + at) + 1)
            if (strstr(texts[i]->data + at, "native"))
                kc_arguments_split(&options, texts[i]->data + at);
    if (options.failed)
        return kc_fail_memory();

    if (command->compiler.family == KC_FAMILY_NVCC && kc_native_names_gpu(&options) &&
        !command->declined[0])
        DECLINE(command, "a variable or a script has it built for -arch=native");
    bool may_be_native =
        kc_native_names_cpu(&options) || kc_words_find(&command->options, KC_OPTION_FILES);
    return may_be_native ? kc_native_describe_cpu(&command->cpu) : 0;
}

static bool needs_folder(const struct kc_command *command)
{
    const char *program = command->argv.items[0];
    return kc_arguments_have_relative_path(&command->options) ||
           (program[0] != '/' && strchr(program, '/')) ||
           (command->environment.is_wrapped && kc_folder_has_inputs(command->folder.data));
}

int kc_command_examine(struct kc_command *command)
{
    if (command->argv.count == 0)
        return command->argv.failed ? kc_fail_memory() : kc_fail(KC_EINVAL, "the command is empty");
    kc_command_remove_launcher(command);
    if (!command->is_launched)
        replace_output(command);
    int rc = command->argv.failed ? kc_fail_memory() : read_source(command);
    if (rc < 0 || (rc = find_compilers(command)) < 0)
        return rc;

    struct kc_environment *environment = &command->environment;
    environment->links = !kc_outputs_find_suffix(&command->argv);
    kc_environment_select(environment, &command->compiler, &command->host, &command->options,
                          kc_buffer_text(&command->folder));
    command->exact_paths |= kc_environment_is_on(environment, "KERNCACHE_EXACT_PATHS");
    command->uses_folder = command->folder.size > 0 && needs_folder(command);

    const char *option = kc_words_find(&command->options, KC_SIDE_FILE_OPTIONS);
    if (option)
        DECLINE(command, "with %.100s it depends on its build folder", option);
    if (command->host_options.failed || command->options.failed || environment->given.failed ||
        environment->counted.failed || command->folder.failed || command->source.failed ||
        command->text.failed || command->output.failed)
        return kc_fail_memory();
    return examine_native(command);
}
