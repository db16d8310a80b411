#include "client/cli/warm/made.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/random.h>

#include "client/cli/manifest/json.h"
#include "client/cli/manifest/relocate.h"
#include "client/lib/arguments/arguments.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

bool kc_made_is_ambiguous(const json_t *entry)
{
    KC_WORDS(folders);
    kc_json_get_words(&folders, json_object_get(entry, "made"));
    bool is_there = false;
    KC_WORDS_EACH (folder, &folders)
        is_there |= access(folder, F_OK) == 0;

    KC_WORDS(words);
    const json_t *steps = json_object_get(json_object_get(entry, "plan"), "compiles");
    for (size_t i = 0; is_there && i < json_array_size(steps); i++)
        kc_json_get_words(&words, json_object_get(json_array_get(steps, i), "command"));
    KC_WORDS(options);
    KC_WORDS_EACH (word, &words)
        kc_arguments_split(&options, word);
    return kc_arguments_want_debug_info(&options);
}

/* A node's scratch disk may be missing here, or closed to the user. */
static bool can_be_at(const char *path)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof(folder), "%s", path);
    while (folder[0] && access(folder, F_OK) < 0)
        folder[kc_path_folder_size(folder)] = '\0';
    return strcmp(folder, path) == 0 || (folder[0] && access(folder, W_OK) == 0);
}

static bool is_inside_any(const char *path, const struct kc_words *folders)
{
    KC_WORDS_EACH (folder, folders)
        if (kc_text_after(path, folder) && path[strlen(folder)] == '/')
            return true;
    return false;
}

/* Its name makes it a temporary folder to kc_path_temporary_size(). */
static void add_new_path(struct kc_words *out)
{
    char real[PATH_MAX];
    const char *given = getenv("TMPDIR");
    bool is_usable = given && realpath(given, real) && access(real, W_OK) == 0;
    uint64_t unique = 0;
    out->failed |= getrandom(&unique, sizeof(unique), 0) < 0;
    kc_words_printf(out, "%s/tmp-kerncache-%016" PRIx64, is_usable ? real : "/tmp", unique);
}

int kc_made_move(json_t *entry, bool all)
{
    KC_WORDS(folders);
    KC_WORDS(old);
    KC_WORDS(new);
    kc_json_get_words(&folders, json_object_get(entry, "made"));
    KC_WORDS_EACH (folder, &folders) {
        if (!is_inside_any(folder, &old) &&
            (all || kc_text_after(folder, KC_TEMPORARY_FOLDER) || !can_be_at(folder))) {
            kc_words_add(&old, kc_span_text(folder));
            add_new_path(&new);
        }
    }
    return folders.failed ? kc_fail_memory() : kc_entry_rename_folders(entry, &old, &new);
}
