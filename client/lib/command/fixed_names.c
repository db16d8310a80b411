#include "client/lib/command/fixed_names.h"

#include <stdio.h>

#include "client/lib/arguments/arguments.h"
#include "client/lib/files/search_path.h"
#include "common/base/error.h"
#include "common/fs/paths.h"
#include "common/wire/wire.h"

/* These would not survive gcc's OLD=NEW, and in nvcc's arguments its lists and its shell. */
#define AWKWARD "=\n"
#define AWKWARD_FOR_NVCC AWKWARD ",'\"\\$`"

struct chooser {
    const struct kc_command *commands;
    size_t count;
    struct kc_words folders[KC_FOLDER_OTHER + 1]; /* by role */
    struct kc_buffer other_words;                 /* all that is not one of those folders */
    bool wants_debug_info;
    bool wants_real_paths;
};

static void chooser_deinit(struct chooser *chooser)
{
    for (size_t i = 0; i < KC_COUNT(chooser->folders); i++)
        kc_words_deinit(&chooser->folders[i]);
    kc_buffer_deinit(&chooser->other_words);
}

static bool has_text(const struct kc_buffer *bytes, const char *text)
{
    return memmem(kc_buffer_text(bytes), bytes->size, text, strlen(text));
}

static bool is_folder(struct kc_folder_argument *out, const struct kc_command *command,
                      const struct kc_words *words, size_t index)
{
    bool is_for_nvcc = command->compiler.family == KC_FAMILY_NVCC && words == &command->argv;
    return kc_argument_is_folder(out, words, index, kc_buffer_text(&command->source)) &&
           !strpbrk(words->items[index], is_for_nvcc ? AWKWARD_FOR_NVCC : AWKWARD);
}

static void add_folder(struct chooser *chooser, enum kc_folder_role role, struct kc_span folder)
{
    while (folder.size > 0 && folder.data[folder.size - 1] == '/')
        folder.size--;
    if (folder.size > 0)
        kc_words_add(&chooser->folders[role], folder);
}

static void scan_words(struct chooser *chooser, const struct kc_command *command,
                       const struct kc_words *words)
{
    for (size_t i = 0; i < words->count; i++) {
        struct kc_folder_argument argument;
        if (is_folder(&argument, command, words, i))
            add_folder(chooser, argument.role, argument.folder);
        else
            kc_buffer_printf(&chooser->other_words, "%s\n", words->items[i]);
    }
}

static void scan(struct chooser *chooser, const struct kc_command *command)
{
    const char *source = kc_buffer_text(&command->source);
    if (source[0] == '/' && !strpbrk(source, AWKWARD))
        add_folder(chooser, KC_FOLDER_SOURCE, KC_SPAN(source, kc_path_folder_size(source)));
    scan_words(chooser, command, &command->argv);
    scan_words(chooser, command, &command->host_options);
    if (command->uses_folder && !strpbrk(command->folder.data, AWKWARD))
        add_folder(chooser, KC_FOLDER_OTHER, kc_buffer_span(&command->folder));

    KC_WORDS_EACH (variable, &command->environment.include_paths)
        kc_buffer_printf(&chooser->other_words, "%s\n", variable);
    KC_WORDS_EACH (variable, &command->environment.counted)
        kc_buffer_printf(&chooser->other_words, "%s\n", variable);
    /* A source that includes itself needs its real path in __FILE__. */
    if (has_text(&command->text, "include __FILE__"))
        kc_buffer_printf(&chooser->other_words, "%s\n", source);
    chooser->wants_debug_info |= kc_arguments_want_debug_info(&command->options);
    chooser->wants_real_paths |= kc_words_find(&command->options, KC_OPTION_FILES
                                               " -ffile-prefix-map -fmacro-prefix-map") != NULL;
}

static bool is_generated(const struct kc_command *command, const char *folder)
{
    return command->source_is_generated &&
           kc_span_equal(KC_SPAN(command->source.data, kc_path_folder_size(command->source.data)),
                         kc_span_text(folder));
}

static bool may_be_named(const struct chooser *chooser, const char *folder)
{
    bool is_ours = false;
    for (size_t i = 0; i < chooser->count; i++) {
        const struct kc_command *command = &chooser->commands[i];
        if (command->exact_paths || has_text(&command->text, folder) ||
            has_text(&command->compiler.text, folder) || has_text(&command->host.text, folder))
            return false;
        is_ours |= is_generated(command, folder);
    }
    if (has_text(&chooser->other_words, folder) || kc_word_matches(folder, "*//* */./* */."))
        return false;
    return is_ours || (!chooser->wants_real_paths &&
                       (!chooser->wants_debug_info || kc_folder_is_made_by_job(folder)));
}

int kc_fixed_names_choose(struct kc_folders *out, const struct kc_command *commands, size_t count)
{
    KC_CLEANUP(chooser_deinit) struct chooser chooser = {.commands = commands, .count = count};
    for (size_t i = 0; i < count; i++)
        scan(&chooser, &commands[i]);

    /* System folders come first, so that their names are the same in every project. */
    KC_WORDS(seen);
    const struct kc_words *sources = &chooser.folders[KC_FOLDER_SOURCE];
    unsigned includes = 0, others = 0;
    bool failed = chooser.other_words.failed;
    for (enum kc_folder_role role = 0; role < KC_COUNT(chooser.folders); role++) {
        failed |= chooser.folders[role].failed;
        KC_WORDS_EACH (folder, &chooser.folders[role]) {
            if (kc_words_have(&seen, kc_span_text(folder)))
                continue;
            kc_words_add(&seen, kc_span_text(folder));
            char name[24] = "source";
            if (role == KC_FOLDER_INCLUDE)
                snprintf(name, sizeof(name), "include-%u", includes++);
            else if (sources->count == 0 || strcmp(folder, sources->items[0]) != 0)
                snprintf(name, sizeof(name), "folder-%u", others++);
            if (may_be_named(&chooser, folder))
                kc_folders_add(out, name, kc_span_text(folder));
        }
    }
    return failed || seen.failed ? kc_fail_memory() : kc_buffer_check(&out->pairs);
}

void kc_fixed_names_apply(struct kc_words *out, const struct kc_command *command,
                          const struct kc_words *words, const struct kc_folders *folders)
{
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        struct kc_folder_argument argument;
        KC_BUFFER(fixed);
        if (is_folder(&argument, command, words, i)) {
            kc_buffer_append(&fixed, KC_SPAN(word, (size_t)(argument.folder.data - word)));
            kc_folders_to_fixed(folders, &fixed, argument.folder.data);
        }
        kc_words_add(out, fixed.size > 0 ? kc_buffer_span(&fixed) : kc_span_text(word));
        out->failed |= fixed.failed;
    }
}

void kc_fixed_names_add_maps(struct kc_words *out, const struct kc_folders *folders)
{
    /* The last map that matches wins, so a folder must come before those inside it. */
    KC_WORDS(paths);
    KC_FIELDS_EACH (folder, kc_buffer_span(&folders->pairs), KC_TAG_FOLDER)
        if (!kc_text_after(folder.data, KC_SEARCH_ROOT))
            kc_words_add(&paths, folder);
    kc_words_sort(&paths);
    KC_WORDS_EACH (path, &paths) {
        KC_BUFFER(fixed);
        kc_folders_to_fixed(folders, &fixed, path);
        kc_words_printf(out, "-ffile-prefix-map=%s/=%s/", path, kc_buffer_text(&fixed));
        out->failed |= fixed.failed;
    }
    out->failed |= paths.failed;
}
