#include "client/cli/warm/outputs.h"

#include "client/cli/warm/task.h"
#include "client/lib/arguments/arguments.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

static int make_folders_of(const struct kc_words *paths)
{
    int rc = paths->failed ? kc_fail_memory() : 0;
    for (size_t i = 0; i < paths->count && rc == 0; i++) {
        const char *path = paths->items[i];
        KC_CLEANUP(kc_freep) char *folder = strndup(path, kc_path_folder_size(path));
        rc = folder ? kc_path_make_folders(folder, 0755) : kc_fail_memory();
    }
    return rc;
}

/* A depfile names the output as its target, so the old name has to be given for that. */
static bool needs_target(const struct kc_command *command)
{
    return kc_arguments_find_own(&command->argv, "-MD -MMD *-dependencies-with-compile") &&
           !kc_arguments_find_own(&command->argv, "-MT* -MQ* --dependency-target-name*");
}

static bool can_redirect(const struct kc_command *command)
{
    const struct kc_outputs *outputs = &command->outputs;
    return outputs->products == 1 && command->response_files.ambiguous.size == 0 &&
           !kc_words_find(&command->argv, "-Wp,-M* *record-command-line -frecord-gcc-switches") &&
           !(needs_target(command) && strpbrk(outputs->paths.items[0], " \t\n#$\\:"));
}

/* In the word at `index` if that is not 0, or else by a further option. */
static void name_path(struct kc_words *argv, size_t index, const char *option, const char *old,
                      const char *new)
{
    KC_WORDS(words);
    for (size_t i = 0; i < argv->count; i++) {
        const char *word = argv->items[i];
        bool has_path = i > 0 && i == index;
        kc_words_printf(&words, "%.*s%s", (int)(strlen(word) - (has_path ? strlen(old) : 0)), word,
                        has_path ? new : "");
    }
    if (index == 0)
        kc_words_extend(&words, KC_STRINGS(option, new));
    words.failed |= argv->failed;
    kc_words_replace(argv, &words);
}

int kc_outputs_redirect(struct kc_command *command, const struct kc_workspace *workspace)
{
    const char *foreign = NULL;
    KC_WORDS_EACH (path, &command->output_paths)
        if (!kc_workspace_holds(workspace, path))
            foreign = path;
    if (!foreign)
        return make_folders_of(&command->output_paths);
    if (!can_redirect(command))
        return kc_fail(KC_CANNOT_WARM, "it would write %s, and cannot be given another path",
                       foreign);

    const struct kc_outputs *outputs = &command->outputs;
    char *const *old = outputs->paths.items;
    KC_WORDS(paths);
    for (size_t i = 0; i < outputs->paths.count; i++)
        kc_words_printf(&paths, "%s/output-%zu/%s", workspace->scratch.files.data, i,
                        kc_path_base(old[i]));
    int rc = make_folders_of(&paths);
    if (rc < 0)
        return rc;

    KC_WORDS(given);
    kc_words_extend(&given, kc_words_list(&command->argv));
    name_path(&given, outputs->output_index, "-o", old[0], paths.items[0]);
    if (paths.count > 1)
        name_path(&given, outputs->depfile_index, "-MF", old[1], paths.items[1]);
    if (needs_target(command))
        kc_words_extend(
            &given, KC_STRINGS(command->compiler.family == KC_FAMILY_NVCC ? "-MT" : "-MQ", old[0]));
    kc_words_replace(&command->given, &given);
    kc_words_replace(&command->output_paths, &paths);
    return command->given.failed ? kc_fail_memory() : 0;
}
