#include "client/lib/command/header_command.h"

#include "client/lib/command/execute.h"
#include "client/lib/command/precompiled_folder.h"
#include "client/lib/command/recipe.h"
#include "client/lib/core/request.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

/* Options that mean the same for the header as for the source, unless they name a file. */
#define SHARED_OPTIONS "-O* -W* -f* -m* -std=* --param=* -w -H -g0 -pipe -pthread -pedantic"

void kc_header_command_deinit(struct kc_header_command *header_command)
{
    kc_buffer_deinit(&header_command->folder);
    kc_command_deinit(&header_command->command);
}

static const char *skip_space_and_comments(const char *text)
{
    for (const char *end;; text = end) {
        text += strspn(text, " \t\r\n");
        if (kc_text_after(text, "//"))
            end = strchrnul(text, '\n');
        else if (kc_text_after(text, "/*") && (end = strstr(text + 2, "*/")))
            end += 2;
        else
            return text;
    }
}

static bool starts_with_include(const char *text, const char *header)
{
    const char *rest = kc_text_after(text, "\xef\xbb\xbf");
    rest = kc_text_after(skip_space_and_comments(rest ? rest : text), "#");
    rest = rest ? kc_text_after(rest + strspn(rest, " \t"), "include") : NULL;
    rest = rest ? rest + strspn(rest, " \t") : NULL;
    rest = rest && (*rest == '<' || *rest == '"') ? kc_text_after(rest + 1, header) : NULL;
    return rest && (*rest == '>' || *rest == '"');
}

bool kc_command_starts_with(const struct kc_command *command, const char *header)
{
    return command->compiler.family == KC_FAMILY_GCC &&
           starts_with_include(kc_buffer_text(&command->text), header);
}

static bool is_shared_option(const char *word)
{
    return kc_word_matches(word, "-D* -U*") ||
           (kc_word_matches(word, SHARED_OPTIONS) && !strchr(word, '/') &&
            !kc_word_matches(word, "-Wp,* -Wa,* -Wl,*"));
}

/* A map counts if it covers something that the header is made of. */
static bool maps_any(const char *option, const struct kc_words *paths)
{
    const char *folder = kc_text_after(option, "-ffile-prefix-map=");
    size_t size = folder ? strcspn(folder, "=") - strlen("/") : 0;
    KC_WORDS_EACH (path, paths)
        if (!folder || (strncmp(path, folder, size) == 0 && (!path[size] || path[size] == '/')))
            return true;
    return false;
}

/* Of the options that the engine adds to the source's command, those that concern the header. */
static void add_engine_options(struct kc_words *argv, const struct kc_command *command,
                               const struct kc_lease *lease)
{
    KC_WORDS(shared_paths);
    kc_words_add(&shared_paths, kc_buffer_span(&command->compiler.path));
    for (size_t i = 1; i < argv->count; i++)
        if (strcmp(argv->items[i - 1], "-isystem") == 0)
            kc_words_add(&shared_paths, kc_span_text(argv->items[i]));
    KC_STRINGS_EACH (name, KC_STRINGS("CPATH", "CPLUS_INCLUDE_PATH")) {
        const char *list = kc_words_value(&command->environment.include_paths, name);
        kc_words_split(&shared_paths, list ? list : "", ":");
    }

    KC_WORDS(added);
    kc_execute_add_options(&added, command, lease);
    KC_WORDS_EACH (option, &added)
        if (maps_any(option, &shared_paths))
            kc_words_add(argv, kc_span_text(option));
    argv->failed |= shared_paths.failed || added.failed;
}

static void add_own_folder(struct kc_words *own_folders, const struct kc_command *command,
                           const char *folder)
{
    KC_BUFFER(path);
    kc_command_resolve(command, &path, folder);
    kc_words_add(own_folders, kc_buffer_span(&path));
    own_folders->failed |= path.failed;
}

static bool divide_options(struct kc_words *shared, struct kc_words *own_folders,
                           const struct kc_command *command)
{
    char *const *words = command->argv.items;
    for (size_t i = 1; words[i]; i++) {
        const char *word = words[i], *next = words[i + 1], *folder;
        if (kc_word_matches(word, "-c -o " KC_OUTPUT_WORD " -DTORCH_EXTENSION_NAME=*") ||
            strcmp(word, command->source.data) == 0)
            continue;
        if (strcmp(word, "-isystem") == 0 && next && next[0] == '/')
            kc_words_extend(shared, KC_STRINGS(word, words[++i]));
        else if ((folder = kc_text_after(word, "-I")) || (folder = kc_text_after(word, "-iquote")))
            add_own_folder(own_folders, command, *folder || !next ? folder : words[++i]);
        else if (is_shared_option(word))
            kc_words_add(shared, kc_span_text(word));
        else
            return false;
    }
    return true;
}

bool kc_header_command_derive(struct kc_header_command *out, struct kc_words *own_folders,
                              const struct kc_command *command, const struct kc_lease *lease)
{
    struct kc_words *argv = &out->command.argv;
    kc_words_add(argv, kc_span_text(command->argv.items[0]));
    if (!divide_options(argv, own_folders, command))
        return false;
    add_engine_options(argv, command, lease);
    kc_words_add(argv, kc_span_text("-c"));

    KC_WORDS(counted);
    kc_environment_for_manifest(&counted, &command->environment);
    const struct kc_words *environment =
        command->environment.is_wrapped ? &command->environment.given : &counted;
    return !argv->failed && !own_folders->failed && !counted.failed &&
           kc_precompiled_folder(&out->folder) == 0 &&
           kc_header_command_examine(out, kc_words_list(environment)) == 0;
}

int kc_header_command_examine(struct kc_header_command *header_command,
                              const char *const *environment)
{
    struct kc_command *command = &header_command->command;
    command->exact_paths = true;
    kc_words_extend(&command->environment.given, environment);
    return header_command->folder.failed ? kc_fail_memory() : kc_command_examine(command);
}

static int refuse_to_wait(void *context, const char *status, uint64_t waited_ms)
{
    (void)context, (void)waited_ms;
    return kc_text_after(status, "waiting") != NULL;
}

int kc_header_command_request(struct kc_request **out,
                              const struct kc_header_command *header_command,
                              const char *own_folder)
{
    const char *folder = header_command->folder.data;
    KC_BUFFER(name);
    KC_BUFFER(empty);
    kc_buffer_printf(&name, "%s.gch", header_command->header);
    kc_buffer_printf(&empty, "%s/" KC_PRECOMPILED_EMPTY, folder);
    if (name.failed || empty.failed)
        return kc_fail_memory();

    KC_CLEANUP(kc_request_freep) struct kc_request *request = NULL;
    int rc = kc_path_make_folders(empty.data, 0700);
    if (rc < 0 || (rc = kc_recipe_new(&request, name.data, &header_command->command, 1)) < 0 ||
        (rc = kc_request_add_folder(request, "precompiled", folder)) < 0 ||
        (rc = kc_request_add_folder(request, "own", own_folder ? own_folder : empty.data)) < 0)
        return rc;
    request->counts_as = KC_KIND_EXTENSION;
    request->is_auxiliary = true;
    kc_request_on_wait(request, refuse_to_wait, NULL);
    *out = KC_TAKE(request);
    return 0;
}
