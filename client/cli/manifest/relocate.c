#include "client/cli/manifest/relocate.h"

#include <ctype.h>

#include "client/cli/manifest/json.h"
#include "common/base/error.h"

enum role {
    OTHER,
    PATH,
    WORDS
};

/* Appends `word` with its paths rewritten. */
typedef void move_fn(struct kc_buffer *out, const char *word, enum role role, const char *folder);

static bool is_one_of(const char *key, const char *const *keys)
{
    while (*keys && strcmp(*keys, key) != 0)
        keys++;
    return *keys != NULL;
}

static enum role role_of(const json_t *object, const char *key, enum role outer)
{
    static const char *const paths[] = {"file",   "folder", "nvrtc",    "nvcc",
                                        "python", "made",   "packages", NULL};
    static const char *const words[] = {"options", "environment", "plan", "command", NULL};
    if (outer == WORDS)
        return strcmp(key, "generated") == 0 ? OTHER : WORDS;
    if (strcmp(key, "file") == 0 && json_is_true(json_object_get(object, "verbatim")))
        return WORDS; /* the compiler sees whether it is relative */
    return is_one_of(key, paths) ? PATH : is_one_of(key, words) ? WORDS : OTHER;
}

static bool is_in_name(char c)
{
    return isalnum((unsigned char)c) || (unsigned char)c > 127 || (c && strchr("._-", c));
}

/* Leaves /src2 and /mnt/src alone where the folder is /src, but not -I/src. */
static bool is_folder_at(const char *word, const char *at, const char *folder)
{
    const char *rest = kc_text_after(at, folder);
    while (rest && at > word && is_in_name(at[-1]))
        at--;
    return rest && !is_in_name(*rest) && (at == word || at[-1] != '/');
}

/* Where several of the old folders match, the innermost is replaced. */
static void replace_folders(struct kc_buffer *out, const char *word, const char *const *old,
                            const char *const *new)
{
    const char *rest = word;
    for (const char *at = word; (at = strchr(at, '/'));) {
        const char *replacement = NULL;
        size_t size = 1;
        for (size_t i = 0; old[i]; i++) {
            if (strlen(old[i]) > size && is_folder_at(word, at, old[i])) {
                size = strlen(old[i]);
                replacement = new[i];
            }
        }
        if (replacement) {
            kc_buffer_printf(out, "%.*s%s", (int)(at - rest), rest, replacement);
            rest = at + size;
        }
        at += size;
    }
    kc_buffer_append(out, kc_span_text(rest));
}

static void make_relative(struct kc_buffer *out, const char *word, enum role role,
                          const char *folder)
{
    const char *rest = kc_text_after(word, folder);
    if (role == WORDS && folder[0])
        replace_folders(out, word, KC_STRINGS(folder), KC_STRINGS(KC_MANIFEST_FOLDER));
    else if (role == PATH && rest && rest[0] == '/' && rest[1] != '/' && rest[1] && folder[0])
        kc_buffer_append(out, kc_span_text(rest + 1));
    else
        kc_buffer_append(out, kc_span_text(role == PATH && rest && !rest[0] ? "." : word));
}

static void make_absolute(struct kc_buffer *out, const char *word, enum role role,
                          const char *folder)
{
    if (role == WORDS)
        replace_folders(out, word, KC_STRINGS(KC_MANIFEST_FOLDER), KC_STRINGS(folder));
    else if (word[0] == '/')
        kc_buffer_append(out, kc_span_text(word));
    else if (strcmp(word, ".") == 0)
        kc_buffer_append(out, kc_span_text(folder[0] ? folder : "/"));
    else
        kc_buffer_printf(out, "%s/%s", folder, word);
}

/* Returns a reference to what takes the place of `value`, or NULL without memory. */
// NOLINTNEXTLINE(misc-no-recursion): jansson bounds the depth.
static json_t *walk(json_t *value, enum role role, move_fn *move, const char *folder)
{
    KC_BUFFER(word);
    if (role != OTHER && !json_is_array(value) && kc_json_get_bytes(&word, value)) {
        KC_BUFFER(moved);
        move(&moved, kc_buffer_text(&word), role, folder);
        return word.failed || moved.failed ? NULL : kc_json_from_word(kc_buffer_span(&moved));
    }

    for (size_t i = 0; i < json_array_size(value); i++)
        if (json_array_set_new(value, i, walk(json_array_get(value, i), role, move, folder)) < 0)
            return NULL;
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        enum role inner = role_of(value, json_object_iter_key(at), role);
        json_t *member = json_object_iter_value(at);
        if (role == WORDS && inner == OTHER)
            continue;
        if (json_object_iter_set_new(value, at, walk(member, inner, move, folder)) < 0)
            return NULL;
    }
    return json_incref(value);
}

int kc_entry_make_relative(json_t *entry, const char *folder)
{
    json_auto_t *same = walk(entry, OTHER, make_relative, folder);
    return same ? 0 : kc_fail_memory();
}

int kc_entry_make_absolute(json_t *entry, const char *folder)
{
    json_auto_t *same = walk(entry, OTHER, make_absolute, folder);
    return same ? 0 : kc_fail_memory();
}

// NOLINTNEXTLINE(misc-no-recursion): jansson bounds the depth.
static json_t *renamed(json_t *value, const char *const *old, const char *const *new)
{
    KC_BUFFER(word);
    if (!json_is_array(value) && kc_json_get_bytes(&word, value)) {
        if (strlen(kc_buffer_text(&word)) < word.size)
            return json_incref(value); /* a line of a binary file */
        KC_BUFFER(moved);
        replace_folders(&moved, kc_buffer_text(&word), old, new);
        return word.failed || moved.failed ? NULL : kc_json_from_word(kc_buffer_span(&moved));
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        if (json_array_set_new(value, i, renamed(json_array_get(value, i), old, new)) < 0)
            return NULL;
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        if (json_object_iter_set_new(value, at, renamed(json_object_iter_value(at), old, new)) < 0)
            return NULL;
    return json_incref(value);
}

int kc_entry_rename_folders(json_t *entry, const struct kc_words *old, const struct kc_words *new)
{
    if (old->failed || new->failed)
        return kc_fail_memory();
    json_auto_t *same = old->count > 0 ? renamed(entry, kc_words_list(old), kc_words_list(new))
                                       : json_incref(entry);
    return same ? 0 : kc_fail_memory();
}
