/*
 * A recipe is a run of words that end in NUL, so the daemon can tell which one changed. A value's
 * size and a list's length follow it, which makes the bytes unambiguous when read from the end.
 */
#include "client/lib/command/recipe.h"

#include <glob.h>
#include <inttypes.h>
#include <stdio.h>

#include "client/lib/command/fixed_names.h"
#include "client/lib/command/launched.h"
#include "client/lib/command/launched_folders.h"
#include "client/lib/files/search_path.h"
#include "client/lib/files/virtual_files.h"
#include "common/base/checksum.h"
#include "common/base/error.h"
#include "common/fs/paths.h"
#include "common/wire/wire.h"

/* Change it with anything in this folder that can change what a recipe builds. */
#define RECIPE_FORMAT KC_RECIPE_PREFIX "2"
#define WORKING_FOLDER "PWD"

void kc_recipe_add(struct kc_request *recipe, const char *label, struct kc_span value)
{
    kc_buffer_append(&recipe->source, value);
    kc_buffer_printf(&recipe->source, "%c%s-size=%zu%c", 0, label, value.size, 0);
}

static void add_list(struct kc_request *recipe, const char *label, const struct kc_words *words)
{
    KC_WORDS_EACH (word, words)
        kc_buffer_append(&recipe->source, KC_SPAN(word, strlen(word) + 1));
    kc_buffer_printf(&recipe->source, "%s-count=%zu%c", label, words->count, 0);
    recipe->source.failed |= words->failed;
}

static void add_path(struct kc_words *facts, const char *label, const struct kc_folders *folders,
                     const struct kc_buffer *real)
{
    KC_BUFFER(path);
    kc_folders_to_fixed(folders, &path, kc_buffer_text(real));
    kc_words_printf(facts, "%s=%s", label, kc_buffer_text(&path));
    facts->failed |= path.failed;
}

/* The trace has the source's digest. This keeps different sources of one name apart before that. */
static void add_source(struct kc_words *facts, const struct kc_command *command,
                       const struct kc_folders *folders)
{
    uint64_t checksum = 0;
    kc_checksum_add(&checksum, kc_buffer_span(&command->text));
    kc_words_printf(facts, "source-content=%016" PRIx64 ":%s", checksum,
                    kc_path_base(command->source.data));
    add_path(facts, "source", folders, &command->source);
}

/* Clang chooses a C++ library among these. */
static void add_gcc_installations(struct kc_words *facts)
{
    glob_t found;
    if (glob("/usr/lib*/gcc/*/*", GLOB_NOSORT, NULL, &found) != 0)
        return;
    KC_WORDS(paths);
    kc_words_extend(&paths, (const char *const *)found.gl_pathv);
    globfree(&found);
    kc_words_sort(&paths);
    kc_words_extend(facts, kc_words_list(&paths));
    facts->failed |= paths.failed;
}

static void add_compilers(struct kc_words *facts, const struct kc_command *command,
                          const struct kc_folders *folders)
{
    if (kc_command_host(command)->family == KC_FAMILY_CLANG)
        add_gcc_installations(facts);
    add_path(facts, "compiler", folders, &command->compiler.path);
    add_path(facts, "host-compiler", folders, &command->host.path);
}

/* A target's compilers count through its trace, so that a machine without them has the same key. */
static int add_compilers_folder(struct kc_request *recipe, const struct kc_command *commands,
                                size_t count)
{
    KC_WORDS(facts);
    for (size_t i = 0; i < count; i++) {
        add_compilers(&facts, &commands[i], &(struct kc_folders){0});
        recipe->lacks_compiler |= kc_command_lacks_compiler(&commands[i]);
    }
    uint64_t checksum = 0;
    KC_WORDS_EACH (fact, &facts)
        kc_checksum_add(&checksum, KC_SPAN(fact, strlen(fact) + 1));
    char folder[sizeof(KC_VALUE_ROOT) + 16];
    snprintf(folder, sizeof(folder), KC_VALUE_ROOT "%016" PRIx64, checksum);
    return facts.failed ? kc_fail_memory()
                        : kc_request_add_folder(recipe, kc_path_base(KC_FIXED_COMPILERS), folder);
}

static void add_command(struct kc_request *recipe, const struct kc_command *command, bool is_alone)
{
    const struct kc_folders *folders = &recipe->folders;
    KC_WORDS(argv);
    KC_WORDS(host_options);
    if (command->is_launched)
        kc_launched_folders_apply(&argv, command, folders);
    else
        kc_fixed_names_apply(&argv, command, &command->argv, folders);
    kc_fixed_names_apply(&host_options, command, &command->host_options, folders);
    add_list(recipe, "argument", &argv);
    add_list(recipe, "host-option", &host_options);
    add_list(recipe, "variable", &command->environment.counted);

    KC_WORDS(facts);
    if (is_alone)
        add_compilers(&facts, command, command->is_launched ? folders : &(struct kc_folders){0});
    kc_words_printf(&facts, "cpu=%s", kc_buffer_text(&command->cpu));
    if (command->uses_folder)
        add_path(&facts, "folder", folders, &command->folder);
    add_list(recipe, "fact", &facts);
    if (command->is_launched)
        kc_recipe_add(recipe, "response-files", kc_buffer_span(&command->response_files.ambiguous));
}

/* Whether it is the folder of a generated source, to which no other folder leads. */
static bool holds_generated(struct kc_span folder, const struct kc_command *commands, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (commands[i].source_is_generated &&
            kc_text_after(commands[i].source.data, folder.data) &&
            kc_path_folder_size(commands[i].source.data) == folder.size)
            return true;
    return false;
}

/*
 * A trace names a path by the innermost folder that holds it, even if the build reached it through
 * an outer one. So the key says which folder lies where in another. A temporary folder is left out:
 * its name is random, so no source includes a path through it. Nor does any reach an environment
 * that way, or go through a working folder that no argument starts from, or through one that only
 * gcc's resolving leads to.
 */
static void add_nesting(struct kc_request *recipe, const struct kc_command *commands, size_t count)
{
    struct kc_span pairs = kc_buffer_span(&recipe->folders.pairs);
    KC_WORDS(nesting);
    KC_FIELDS_EACH (inner, pairs, KC_TAG_NAME) {
        struct kc_span inner_path = kc_get(inner_rest, KC_TAG_FOLDER);
        KC_FIELDS_EACH (outer, pairs, KC_TAG_NAME) {
            const char *rest =
                kc_text_after(inner_path.data, kc_get_text(outer_rest, KC_TAG_FOLDER));
            if (kc_text_after(inner.data, KC_ENVIRONMENT_NAME) ||
                kc_text_after(inner.data, KC_RESOLVED_NAME) ||
                kc_text_after(outer.data, KC_RESOLVED_NAME) ||
                (strcmp(outer.data, KC_WORKING_NAME) == 0 && !commands->has_relative_path))
                continue;
            if (rest && *rest == '/' && !holds_generated(inner_path, commands, count) &&
                inner_path.data + kc_path_temporary_size(inner_path.data, kc_job_start_ms()) <=
                    rest)
                kc_words_printf(&nesting, "%s=%s%s", inner.data, outer.data, rest);
        }
    }
    add_list(recipe, "nesting", &nesting);
}

void kc_recipe_put_search_folder(struct kc_buffer *out, const struct kc_command *command,
                                 enum kc_search search)
{
    KC_WORDS(folders);
    kc_words_split(&folders, kc_environment_search_path(&command->environment, search), ":");
    kc_buffer_printf(out, KC_SEARCH_ROOT "%s:", kc_search_variable(search));
    KC_WORDS_EACH (folder, &folders) {
        if (folder[0] != '/' && !command->uses_folder)
            continue; /* it starts from an empty folder */
        kc_command_resolve(command, out, folder);
        kc_buffer_printf(out, ":");
    }
    out->failed |= folders.failed;
}

void kc_recipe_put_working_folder(struct kc_buffer *out, const struct kc_command *command)
{
    kc_buffer_printf(out, KC_SEARCH_ROOT WORKING_FOLDER ":");
    if (command->folder.size > 0)
        kc_buffer_printf(out, "%s:", command->folder.data);
}

/* These count only where the trace has them. */
static int add_surroundings(struct kc_request *recipe, const struct kc_command *command)
{
    KC_BUFFER(terminal);
    KC_BUFFER(working);
    kc_launched_put_terminal(&terminal, command);
    kc_launched_put_working_path(&working, command);
    if (terminal.failed || working.failed)
        return kc_fail_memory();
    int rc = kc_request_add_folder(recipe, "terminal", terminal.data);
    return rc < 0 ? rc : kc_request_add_folder(recipe, "working-path", working.data);
}

int kc_recipe_new(struct kc_request **out, const char *name, const struct kc_command *commands,
                  size_t count)
{
    KC_CLEANUP(kc_request_freep) struct kc_request *recipe = NULL;
    int rc = kc_request_new_recipe(&recipe, name, RECIPE_FORMAT, sizeof(RECIPE_FORMAT));
    if (rc == 0)
        rc = commands->is_launched ? kc_launched_folders_choose(&recipe->folders, commands)
                                   : kc_fixed_names_choose(&recipe->folders, commands, count);
    if (rc < 0)
        return rc;

    KC_WORDS(sources);
    for (size_t i = 0; i < count; i++)
        if (commands[i].source.size > 0)
            add_source(&sources, &commands[i], &recipe->folders);
    add_list(recipe, "source", &sources);
    for (size_t i = 0; i < count; i++)
        add_command(recipe, &commands[i], count == 1);
    add_nesting(recipe, commands, count);

    for (enum kc_search search = 0; search < KC_SEARCH_COUNT && rc == 0; search++) {
        KC_BUFFER(folder);
        kc_recipe_put_search_folder(&folder, commands, search);
        rc = folder.failed ? kc_fail_memory()
                           : kc_request_add_folder(recipe, kc_search_variable(search), folder.data);
    }
    if (rc == 0 && commands->is_launched)
        rc = add_surroundings(recipe, commands);
    if (rc == 0 && count > 1)
        rc = add_compilers_folder(recipe, commands, count);
    KC_BUFFER(working);
    kc_recipe_put_working_folder(&working, commands);
    if (rc == 0 && (rc = kc_buffer_check(&working)) == 0 &&
        (rc = kc_request_add_folder(recipe, WORKING_FOLDER, working.data)) == 0 &&
        (rc = kc_buffer_check(&recipe->source)) == 0)
        *out = KC_TAKE(recipe);
    return rc;
}
