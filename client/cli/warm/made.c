#include "client/cli/warm/made.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/random.h>

#include "client/cli/manifest/json.h"
#include "client/cli/manifest/relocate.h"
#include "client/cli/manifest/texts.h"
#include "client/cli/warm/written.h"
#include "client/lib/arguments/arguments.h"
#include "common/base/error.h"
#include "common/fs/paths.h"
#include "common/fs/stamp.h"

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

static bool is_as_written(const json_t *file, const json_t *texts)
{
    KC_BUFFER(path);
    KC_BUFFER(text);
    KC_BUFFER(present);
    kc_json_get_bytes(&path, json_object_get(file, "file"));
    kc_json_get_bytes(&text, kc_texts_find(texts, file));
    return access(kc_buffer_text(&path), F_OK) < 0 ||
           (kc_stamp_load(&(struct kc_stamp){0}, path.data, &present, text.size) == 0 &&
            kc_span_equal(kc_buffer_span(&present), kc_buffer_span(&text)));
}

bool kc_made_is_left(const json_t *entry, const json_t *texts)
{
    KC_WORDS(folders);
    kc_json_get_words(&folders, json_object_get(entry, "made"));
    bool is_left = false;
    KC_WORDS_EACH (folder, &folders)
        is_left |= access(folder, F_OK) == 0;
    const json_t *files = json_object_get(entry, "written");
    for (size_t i = 0; is_left && i < json_array_size(files); i++)
        is_left = is_as_written(json_array_get(files, i), texts);

    /* The job's own objects are in the way of those that it will get from the cache. */
    return is_left && !json_object_get(entry, "inputs");
}

/* A node's scratch disk may be missing here, or closed to the user. */
static bool can_be_at(const char *path)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof(folder), "%s", path);
    while (folder[0] && access(folder, F_OK) < 0)
        folder[kc_path_folder_size(folder)] = '\0';
    return strcmp(folder, path) == 0 ||
           (folder[0] && access(folder, W_OK) == 0 && kc_written_may_make(path));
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
