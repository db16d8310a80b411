#include "client/lib/command/launched_folders.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>

#include "client/lib/arguments/arguments.h"
#include "client/lib/files/job_folders.h"
#include "common/base/error.h"
#include "common/fs/paths.h"
#include "common/wire/wire.h"

/* Options whose path says where to look or write, and is not itself part of the code. */
#define FOLDER_OPTIONS                                                                             \
    "-I -L -B -isystem -iquote -idirafter -isysroot --sysroot --include-path --system-include "    \
    "--library-path -odir --output-directory"
#define SYSTEM_OPTIONS "-isystem -idirafter -isysroot --sysroot --system-include"
#define FILE_OPTIONS "-include -imacros --pre-include -ccbin --compiler-bindir"
#define TARGET_OPTIONS "-MT -MQ --dependency-target-name"

/* Compilers differ in how they write these in a depfile. */
#define SPECIAL_TO_MAKE "#$\\:\t\n"

/* nvcc splits a list of paths at commas, and passes each through a shell. */
#define SPECIAL_TO_NVCC ",\"$`\\"

#define IN_ENVIRONMENT "bin include lib lib64 libexec targets compiler_compat *-conda-linux-gnu"

struct chooser {
    const struct kc_command *command;
    struct kc_words environments, made;
    struct kc_words resolved;  /* the real paths of system folders that the job made */
    struct kc_buffer kept;     /* each text that stays in the key as it is */
    struct kc_buffer relative; /* where relative arguments lead */
};

static void chooser_deinit(struct chooser *chooser)
{
    kc_words_deinit(&chooser->environments);
    kc_words_deinit(&chooser->made);
    kc_words_deinit(&chooser->resolved);
    kc_buffer_deinit(&chooser->kept);
    kc_buffer_deinit(&chooser->relative);
}

/* A hit writes its outputs wherever the caller wants them. */
static bool is_left_out(const struct kc_command *command, size_t index)
{
    const struct kc_outputs *outputs = &command->outputs;
    return index > 0 && (index == outputs->depfile_index ||
                         (index == outputs->output_index && !outputs->holds_name));
}

/* The path in word `index`, or NULL if it has none that a hit may ignore. */
static const char *find_path(const struct kc_command *command, size_t index, bool *is_folder)
{
    const struct kc_words *argv = &command->argv;
    const char *word = argv->items[index], *path;
    bool is_nvcc = command->compiler.family == KC_FAMILY_NVCC;
    *is_folder = (path = kc_argument_value(argv, index, FOLDER_OPTIONS, is_nvcc)) ||
                 (path = kc_argument_value(argv, index, "-I -L", false));
    if (*is_folder || (path = kc_argument_value(argv, index, FILE_OPTIONS, is_nvcc)))
        return is_nvcc && strpbrk(path, SPECIAL_TO_NVCC) ? NULL : path;
    if (index == 0 || kc_argument_is_input(argv, index))
        return word;
    if (index == command->outputs.output_index || index == command->outputs.depfile_index)
        return kc_argument_value(argv, index, "-o -MF --output --output-file --dependency-output",
                                 is_nvcc);
    path = kc_argument_value(argv, index, TARGET_OPTIONS, is_nvcc);
    return path && !strchr(path, ' ') ? path : NULL; /* which may or may not be escaped */
}

static bool has_file(const char *path, size_t size, const char *name)
{
    KC_BUFFER(file);
    kc_buffer_printf(&file, "%.*s/%s", (int)size, path, name);
    return access(kc_buffer_text(&file), F_OK) == 0;
}

/* How many bytes name the virtual or conda environment, or else the site-packages, or 0. */
static size_t environment_size(const char *folder)
{
    for (const char *slash = folder, *end; *slash; slash = end) {
        end = strchrnul(slash + 1, '/');
        char name[NAME_MAX + 1];
        snprintf(name, sizeof(name), "%.*s", (int)(end - slash - 1), slash + 1);
        size_t size = (size_t)(slash - folder);
        if (kc_word_matches(name, "site-packages dist-packages"))
            return (size_t)(end - folder);
        if (size > 0 && kc_word_matches(name, IN_ENVIRONMENT) &&
            (has_file(folder, size, "pyvenv.cfg") || has_file(folder, size, "conda-meta")))
            return size;
    }
    return 0;
}

/* An absent folder goes with the one that would hold it. */
static bool is_made_by_job(char *folder)
{
    while (folder[0] && access(folder, F_OK) < 0)
        folder[kc_path_folder_size(folder)] = '\0';
    return kc_folder_is_made_by_job(folder);
}

/* How many bytes of a folder's path a trace spells alike: those before any "//", "." or "..". */
static size_t plain_size(const char *path, size_t size)
{
    for (size_t at = 0; at < size; at += 1 + strcspn(path + at + 1, "/"))
        if (strspn(path + at + 1, ".") == strcspn(path + at + 1, "/"))
            return at;
    return size;
}

static void scan_path(struct chooser *chooser, const char *path, bool is_folder)
{
    if (path[0] != '/') {
        kc_command_resolve(chooser->command, &chooser->relative,
                           path + (kc_text_after(path, "./") ? 2 : 0));
        kc_buffer_printf(&chooser->relative, "\n");
        return;
    }
    size_t size = plain_size(path, is_folder ? strlen(path) : kc_path_folder_size(path));
    KC_CLEANUP(kc_freep) char *folder = strndup(path, size);
    size_t root_size = folder ? environment_size(folder) : 0;
    if (root_size > 0)
        kc_words_add_once(&chooser->environments, KC_SPAN(path, root_size));
    else if (folder && (kc_file_is_generated_by_inductor(path) || is_made_by_job(folder)))
        kc_words_add_once(&chooser->made, KC_SPAN(path, size));
    else
        kc_buffer_printf(&chooser->kept, "%s\n", path);
}

/*
 * gcc opens a system header by its real path if that is shorter, so ".." can take it out of a named
 * folder unseen. Then the folder that it comes to needs a name too, or the first one must stay.
 */
static void scan_system_folder(struct chooser *chooser, const char *path)
{
    KC_BUFFER(spelled);
    char real[PATH_MAX];
    bool goes_up = strstr(path, "..");
    kc_command_resolve(chooser->command, &spelled, path);
    if ((path[0] != '/' && !goes_up) || !realpath(kc_buffer_text(&spelled), real))
        return;
    size_t root_size = environment_size(real);
    if (root_size == 0 && kc_folder_is_made_by_job(real))
        kc_words_add(&chooser->resolved, kc_span_text(real));
    else if (goes_up && (root_size == 0 || path[0] != '/' || strncmp(path, real, root_size) != 0))
        kc_buffer_printf(&chooser->kept, "%s\n", spelled.data);
}

static void scan(struct chooser *chooser)
{
    const struct kc_command *command = chooser->command;
    for (size_t i = 0; i < command->argv.count; i++) {
        bool is_folder;
        const char *path = is_left_out(command, i) ? "" : find_path(command, i, &is_folder);
        if (!path)
            kc_buffer_printf(&chooser->kept, "%s\n", command->argv.items[i]);
        else if (*path)
            scan_path(chooser, path, is_folder);
        if (path && kc_argument_value(&command->argv, i, SYSTEM_OPTIONS,
                                      command->compiler.family == KC_FAMILY_NVCC))
            scan_system_folder(chooser, path);
    }
    /* Its file of settings may put its own folder into -rpath, as conda's does. */
    if (command->outputs.links && kc_command_host(command)->family == KC_FAMILY_CLANG)
        kc_buffer_printf(&chooser->kept, "%s\n", kc_command_host(command)->path.data);
    scan_path(chooser, command->compiler.path.data, false);
    if (command->host.path.size > 0)
        scan_path(chooser, command->host.path.data, false);

    KC_WORDS_EACH (variable, &command->environment.include_paths)
        kc_buffer_printf(&chooser->kept, "%s\n", variable);
    KC_WORDS_EACH (variable, &command->environment.counted)
        kc_buffer_printf(&chooser->kept, "%s\n", variable);
}

/* Whether a text has a path in this folder, and not just one whose name starts alike. */
static bool mentions(const struct kc_buffer *bytes, const char *folder)
{
    const char *at = kc_buffer_text(bytes), *end = at + bytes->size;
    for (size_t size = strlen(folder); (at = memmem(at, (size_t)(end - at), folder, size)); at++)
        if (!isalnum((unsigned char)at[size]) && (!at[size] || !strchr("-_", at[size])))
            return true;
    return false;
}

/* Otherwise the build could reach the folder by its real path, and a hit would check another. */
static bool may_be_named(const struct chooser *chooser, const char *folder)
{
    const struct kc_command *command = chooser->command;
    bool has_depfile = command->outputs.paths.count > command->outputs.products;
    return !(has_depfile && strpbrk(folder, SPECIAL_TO_MAKE)) &&
           !mentions(&chooser->kept, folder) && !mentions(&command->text, folder) &&
           !mentions(&command->compiler.text, folder) && !mentions(&command->host.text, folder) &&
           !mentions(&command->response_files.ambiguous, folder);
}

static bool debug_info_has_folder(const struct kc_command *command)
{
    return command->has_relative_path ? kc_arguments_want_debug_info(&command->options)
                                      : kc_arguments_want_full_debug_info(&command->options);
}

static bool has_name(const struct kc_folders *folders, const char *folder)
{
    KC_FIELDS_EACH (named, kc_buffer_span(&folders->pairs), KC_TAG_FOLDER)
        if (strcmp(named.data, folder) == 0)
            return true;
    return false;
}

/* Those above it too, since a header there may include "../NAME". */
static void name_resolved(struct kc_folders *out, const struct chooser *chooser, size_t index)
{
    char name[64], folder[PATH_MAX];
    snprintf(folder, sizeof(folder), "%s", chooser->resolved.items[index]);
    for (unsigned level = 0; kc_folder_is_made_by_job(folder); level++) {
        snprintf(name, sizeof(name), KC_RESOLVED_NAME "%zu-%u", index, level);
        if (!has_name(out, folder) && may_be_named(chooser, folder))
            kc_folders_add(out, name, kc_span_text(folder));
        folder[kc_path_folder_size(folder)] = '\0';
    }
}

int kc_launched_folders_choose(struct kc_folders *out, const struct kc_command *command)
{
    if (command->exact_paths || kc_words_find(&command->options, KC_OPTION_FILES))
        return 0;
    KC_CLEANUP(chooser_deinit) struct chooser chooser = {.command = command};
    scan(&chooser);

    char name[40];
    for (size_t i = 0; i < chooser.environments.count; i++) {
        const char *folder = chooser.environments.items[i];
        snprintf(name, sizeof(name), KC_ENVIRONMENT_NAME "%zu", i);
        if (may_be_named(&chooser, folder) && !mentions(&chooser.relative, folder))
            kc_folders_add(out, name, kc_span_text(folder));
        else
            kc_buffer_printf(&chooser.kept, "%s\n", folder);
    }
    for (size_t i = 0; i < chooser.made.count; i++) {
        snprintf(name, sizeof(name), "folder-%zu", i);
        if (may_be_named(&chooser, chooser.made.items[i]))
            kc_folders_add(out, name, kc_span_text(chooser.made.items[i]));
    }
    struct kc_span working = kc_buffer_span(&command->folder);
    if (working.size > 1 && !kc_words_have(&chooser.made, working) &&
        !kc_words_have(&chooser.environments, working) && may_be_named(&chooser, working.data) &&
        (!debug_info_has_folder(command) || kc_folder_is_made_by_job(working.data)))
        kc_folders_add(out, KC_WORKING_NAME, working);
    for (size_t i = 0; i < chooser.resolved.count; i++)
        name_resolved(out, &chooser, i);

    bool failed = chooser.environments.failed || chooser.made.failed || chooser.kept.failed ||
                  chooser.relative.failed || chooser.resolved.failed;
    return failed ? kc_fail_memory() : kc_buffer_check(&out->pairs);
}

void kc_launched_folders_apply(struct kc_words *out, const struct kc_command *command,
                               const struct kc_folders *folders)
{
    for (size_t i = 0; i < command->argv.count; i++) {
        bool is_folder;
        const char *word = command->argv.items[i], *path = find_path(command, i, &is_folder);
        KC_BUFFER(fixed);
        kc_buffer_printf(&fixed, "%.*s", path ? (int)(path - word) : INT_MAX, word);
        if (path && is_left_out(command, i))
            kc_buffer_append(&fixed, kc_span_text(KC_OUTPUT_WORD));
        else if (path)
            kc_folders_to_fixed(folders, &fixed, path);
        kc_words_add(out, kc_buffer_span(&fixed));
        out->failed |= fixed.failed;
    }
}
