/*
 * The header is built with one empty folder at the head of the include path, so its trace lists as
 * absent all that could shadow a part of it. A lookup with a project's folder in that place hits if
 * nothing there does.
 */
#include "client/lib/command/precompiled.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "client/lib/base/process.h"
#include "client/lib/command/execute.h"
#include "client/lib/command/recipe.h"
#include "client/lib/core/lease.h"
#include "client/lib/core/result.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

#define EMPTY "empty"
#define FREE_BYTES_NEEDED ((uint64_t)4 << 30)
#define SETTLING_US 2100000 /* after which the daemon remembers a file's digest */

/* Options that mean the same for the header as for the source, unless they name a file. */
#define SHARED_OPTIONS "-O* -W* -f* -m* -std=* --param=* -w -H -g0 -pipe -pthread -pedantic"

void kc_precompiled_deinit(struct kc_precompiled *precompiled)
{
    kc_buffer_deinit(&precompiled->home);
    kc_command_deinit(&precompiled->command);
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

/* Divides a command into the header's, and the project's own folders. False if it cannot be. */
static bool divide(struct kc_words *argv, struct kc_words *own_folders,
                   const struct kc_command *command, const struct kc_lease *lease)
{
    KC_WORDS(shared_paths);
    kc_words_add(&shared_paths, kc_buffer_span(&command->compiler.path));
    kc_words_add(argv, kc_span_text(command->argv.items[0]));
    for (size_t i = 1; i < command->argv.count; i++) {
        const char *word = command->argv.items[i], *next = command->argv.items[i + 1], *folder;
        if (kc_word_matches(word, "-c -o " KC_OUTPUT_WORD " -DTORCH_EXTENSION_NAME=*") ||
            strcmp(word, command->source.data) == 0)
            continue;
        if (strcmp(word, "-isystem") == 0 && next && next[0] == '/') {
            kc_words_extend(argv, KC_STRINGS(word, next));
            kc_words_add(&shared_paths, kc_span_text(command->argv.items[++i]));
        } else if ((folder = kc_text_after(word, "-I")) ||
                   (folder = kc_text_after(word, "-iquote"))) {
            KC_BUFFER(path);
            kc_command_resolve(command, &path,
                               *folder || !next ? folder : command->argv.items[++i]);
            kc_words_add(own_folders, kc_buffer_span(&path));
            own_folders->failed |= path.failed;
        } else if (is_shared_option(word)) {
            kc_words_add(argv, kc_span_text(word));
        } else {
            return false;
        }
    }

    KC_STRINGS_EACH (name, KC_STRINGS("CPATH", "CPLUS_INCLUDE_PATH")) {
        const char *list = kc_words_value(&command->environment.counted, name);
        kc_words_split(&shared_paths, list ? list : "", ":");
    }
    KC_WORDS(added);
    kc_execute_add_options(&added, command, lease);
    KC_WORDS_EACH (option, &added)
        if (maps_any(option, &shared_paths))
            kc_words_add(argv, kc_span_text(option));
    kc_words_add(argv, kc_span_text("-c"));
    return !shared_paths.failed && !added.failed && !own_folders->failed && !argv->failed;
}

static int refuse_to_wait(void *context, const char *status, uint64_t waited_ms)
{
    (void)context, (void)waited_ms;
    return kc_text_after(status, "waiting") != NULL;
}

static int new_request(struct kc_request **out, const struct kc_precompiled *precompiled,
                       const char *own_folder)
{
    KC_BUFFER(name);
    KC_BUFFER(empty);
    kc_buffer_printf(&name, "%s.gch", precompiled->header);
    kc_buffer_printf(&empty, "%s/" EMPTY, precompiled->home.data);
    int rc =
        name.failed || empty.failed ? kc_fail_memory() : kc_path_make_folders(empty.data, 0700);
    if (rc < 0 || (rc = kc_recipe_new(out, name.data, &precompiled->command, 1)) < 0 ||
        (rc = kc_request_add_folder(*out, "precompiled", precompiled->home.data)) < 0)
        return rc;
    (*out)->counts_as = KC_KIND_EXTENSION;
    kc_request_on_wait(*out, refuse_to_wait, NULL);
    return kc_request_add_folder(*out, "own", own_folder ? own_folder : empty.data);
}

/* Sets `found` to the name of the file's folder, or checks that it is the same. */
static bool find(struct kc_buffer *found, const struct kc_precompiled *precompiled,
                 const char *own_folder, struct kc_lease *parent)
{
    KC_CLEANUP(kc_request_freep) struct kc_request *request = NULL;
    KC_CLEANUP(kc_result_freep) struct kc_result *result = NULL;
    KC_CLEANUP(kc_lease_freep) struct kc_lease *lease = NULL;
    if (new_request(&request, precompiled, own_folder) < 0 ||
        kc_request_set_parent(request, parent, precompiled->home.data) < 0 ||
        kc_lease_claim(request, true, &result, &lease) < 0 || !result)
        return false;
    const char *name = kc_result_code(result, NULL);
    if (found->size == 0)
        kc_buffer_printf(found, "%s/%s", precompiled->home.data, name);
    return !found->failed && strcmp(kc_path_base(found->data), name) == 0;
}

/* gcc judges whether the file suits the source, and else goes on to the real header. */
static int link_in_scratch(const char *header, const char *folder, const struct kc_scratch *scratch)
{
    KC_WORDS(texts);
    kc_words_printf(&texts, "precompiled/%s", header);
    kc_words_printf(&texts, "#pragma GCC system_header\n#include_next <%s>\n", header);
    kc_words_printf(&texts, "%s/%s.gch", folder, kc_path_base(header));
    kc_words_printf(&texts, "%s/precompiled/%s.gch", scratch->files.data, header);
    int rc = texts.failed ? kc_fail_memory()
                          : kc_scratch_write(scratch, texts.items[0], kc_span_text(texts.items[1]));
    return rc < 0 ? rc : symlink(texts.items[2], texts.items[3]);
}

static int init(struct kc_precompiled *precompiled, const char *header,
                const char *const *environment)
{
    precompiled->header = header;
    precompiled->command.exact_paths = true;
    kc_words_extend(&precompiled->command.environment.given, environment);
    return precompiled->home.failed ? kc_fail_memory() : kc_command_examine(&precompiled->command);
}

void kc_precompiled_offer(struct kc_precompiled *precompiled, struct kc_words *options,
                          const char *header, const char *local_folder,
                          const struct kc_command *command, struct kc_lease *lease,
                          const struct kc_scratch *scratch)
{
    const char *wanted = secure_getenv("KERNCACHE_PRECOMPILE");
    KC_WORDS(own_folders);
    if (!header || (wanted && strcmp(wanted, "0") == 0) ||
        command->compiler.family != KC_FAMILY_GCC ||
        !starts_with_include(kc_buffer_text(&command->text), header) ||
        !divide(&precompiled->command.argv, &own_folders, command, lease))
        return;
    kc_buffer_printf(&precompiled->home, "%s/precompiled", local_folder);
    KC_WORDS(environment);
    kc_environment_for_manifest(&environment, &command->environment);
    const struct kc_words *given =
        command->environment.is_wrapped ? &command->environment.given : &environment;
    if (environment.failed || init(precompiled, header, kc_words_list(given)) < 0)
        return;

    KC_BUFFER(found);
    precompiled->is_missing = true;
    KC_WORDS_EACH (folder, &own_folders) {
        kc_lease_note(lease, folder); /* so that one which is absent cannot appear unnoticed */
        if (access(folder, F_OK) == 0 && !find(&found, precompiled, folder, lease))
            return;
    }
    if (found.size == 0 && !find(&found, precompiled, NULL, lease))
        return;
    precompiled->is_missing = false;
    utimensat(AT_FDCWD, found.data, NULL, 0); /* marks it as used */
    if (link_in_scratch(header, found.data, scratch) == 0)
        kc_words_printf(options, "-I%s/precompiled", scratch->files.data);
}

void kc_precompiled_build_later(const struct kc_precompiled *precompiled)
{
    if (!precompiled->is_missing)
        return;
    KC_WORDS(arguments);
    kc_words_extend(&arguments,
                    KC_STRINGS(KC_PRECOMPILE_PROGRAM, precompiled->home.data, precompiled->header));
    kc_words_extend(&arguments, kc_words_list(&precompiled->command.argv));
    KC_WORDS(environment);
    kc_words_extend(&environment, kc_words_list(&precompiled->command.environment.given));
    /* These lead it to the same daemon. */
    KC_STRINGS_EACH (variable, (const char *const *)environ)
        if (kc_word_matches(variable, "KERNCACHE_* XDG_* HOME=* TMPDIR=*"))
            kc_words_add(&environment, kc_span_text(variable));

    KC_CLEANUP(kc_closep) int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    pid_t pid;
    if (!arguments.failed && !environment.failed &&
        kc_process_spawn(&pid, arguments.items, environment.items, nothing, false) == 0)
        kc_process_reap(pid); /* it forks at once */
}

/* Leaves the one that was used last, so that there will be two. */
static bool make_room(const char *home)
{
    KC_WORDS(by_age);
    DIR *folder = opendir(home);
    struct stat status;
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (!kc_word_matches(entry->d_name, ". .. " EMPTY) &&
            fstatat(dirfd(folder), entry->d_name, &status, 0) == 0)
            kc_words_printf(&by_age, "%020lld%s/%s", (long long)status.st_mtime, home,
                            entry->d_name);
    if (folder)
        closedir(folder);
    kc_words_sort(&by_age);
    for (size_t i = 0; i + 1 < by_age.count; i++)
        kc_remove_tree(strchr(by_age.items[i], '/'));

    struct statvfs disk;
    return statvfs(home, &disk) == 0 && disk.f_bavail * disk.f_frsize >= FREE_BYTES_NEEDED;
}

static int compile(const struct kc_precompiled *precompiled, struct kc_lease *lease,
                   const struct kc_scratch *scratch, const char *output)
{
    KC_WORDS(texts);
    kc_words_printf(&texts, "#include <%s>\n", precompiled->header);
    kc_words_printf(&texts, "-I%s/" EMPTY, precompiled->home.data);
    kc_words_printf(&texts, "%s/header.h", scratch->files.data);
    int rc = texts.failed ? kc_fail_memory()
                          : kc_scratch_write(scratch, "header.h", kc_span_text(texts.items[0]));
    if (rc < 0)
        return rc;

    struct kc_deadline deadline;
    kc_deadline_init(&deadline, NULL);
    struct kc_execution execution = {
        .command = &precompiled->command,
        .scratch = scratch,
        .lease = lease,
        .deadline = &deadline,
        .first = KC_STRINGS(texts.items[1]),
        .last = KC_STRINGS("-x", "c++-header", texts.items[2], "-o", output),
    };
    KC_CLEANUP(kc_command_result_deinit) struct kc_command_result result = {0};
    rc = kc_execute(&result, &execution);
    return rc == 0 && (result.run.wait_status != 0 || result.declined[0]) ? KC_EBUILD : rc;
}

static int build(const struct kc_precompiled *precompiled, struct kc_lease *lease)
{
    const char *home = precompiled->home.data;
    KC_CLEANUP(kc_freep) char *local_folder = strndup(home, kc_path_folder_size(home));
    KC_CLEANUP(kc_scratch_deinit) struct kc_scratch scratch = {0};
    int rc = make_room(home) ? kc_scratch_init(&scratch, local_folder) : KC_ELIMIT;
    if (rc < 0)
        return rc;
    KC_BUFFER(output);
    KC_BUFFER(path);
    kc_buffer_printf(&output, "%s/output", scratch.files.data);
    kc_buffer_printf(&path, "%s/XXXXXX", home);
    if (output.failed || path.failed ||
        (rc = compile(precompiled, lease, &scratch, output.data)) < 0 || !mkdtemp(path.data))
        return rc < 0 ? rc : KC_EIO;

    const char *name = kc_path_base(path.data);
    rc = kc_lease_add_part(lease, "code", name, strlen(name));
    kc_buffer_printf(&path, "/%s.gch", kc_path_base(precompiled->header));
    if (rc < 0 || path.failed || chmod(output.data, 0400) < 0 || rename(output.data, path.data) < 0)
        return KC_EIO;
    usleep(SETTLING_US);
    kc_lease_note(lease, path.data);
    return kc_lease_publish(lease, "", NULL);
}

int kc_precompiled_build(const char *const *arguments)
{
    KC_CLEANUP(kc_precompiled_deinit) struct kc_precompiled precompiled = {0};
    kc_buffer_append(&precompiled.home, kc_span_text(arguments[0]));
    kc_words_extend(&precompiled.command.argv, arguments + 2);
    KC_CLEANUP(kc_request_freep) struct kc_request *request = NULL;
    KC_CLEANUP(kc_result_freep) struct kc_result *result = NULL;
    KC_CLEANUP(kc_lease_freep) struct kc_lease *lease = NULL;
    int rc = init(&precompiled, arguments[1], (const char *const *)environ);
    if (rc < 0 || (rc = new_request(&request, &precompiled, NULL)) < 0 ||
        (rc = kc_lease_claim(request, false, &result, &lease)) < 0)
        return rc;
    return lease ? build(&precompiled, lease) : 0;
}
