#include "client/lib/files/folders.h"

#include <stdio.h>

#include "common/fs/paths.h"
#include "common/wire/wire.h"

static const char name_characters[] =
    "abcdefghijklmnopqrstuvwxyz-0123456789_ABCDEFGHIJKLMNOPQRSTUVWXYZ";

void kc_folders_deinit(struct kc_folders *folders)
{
    kc_buffer_deinit(&folders->pairs);
}

bool kc_folders_is_name(const char *name)
{
    return *name && !name[strspn(name, name_characters)];
}

int kc_folders_add(struct kc_folders *folders, const char *name, struct kc_span real)
{
    real.size -= real.size > 0 && real.data[real.size - 1] == '/';
    kc_put_text(&folders->pairs, KC_TAG_NAME, name);
    kc_put(&folders->pairs, KC_TAG_FOLDER, real);
    return kc_buffer_check(&folders->pairs);
}

int kc_folders_add_toolkit(struct kc_folders *folders, struct kc_span fields)
{
    unsigned number = 0;
    KC_FIELDS_EACH (folder, fields, KC_TAG_FOLDER) {
        char name[24];
        snprintf(name, sizeof(name), "toolkit-%u", number++);
        kc_folders_add(folders, name, folder);
    }
    return kc_buffer_check(&folders->pairs);
}

static struct kc_span find(const struct kc_folders *folders, struct kc_span name)
{
    KC_FIELDS_EACH (known, kc_buffer_span(&folders->pairs), KC_TAG_NAME)
        if (kc_span_equal(known, name))
            return kc_get(known_rest, KC_TAG_FOLDER);
    return (struct kc_span){0};
}

void kc_folders_to_real(const struct kc_folders *folders, struct kc_buffer *out, const char *fixed)
{
    const char *name = kc_text_after(fixed, KC_FIXED_ROOT);
    const char *rest = name ? strchrnul(name, '/') : NULL;
    struct kc_span real =
        name ? find(folders, KC_SPAN(name, (size_t)(rest - name))) : (struct kc_span){0};
    if (folders->working && fixed[0] != '/')
        kc_buffer_printf(out, "%s/", folders->working);
    if (real.data)
        kc_buffer_append(out, real.size > 0 || *rest ? real : kc_span_text("/"));
    kc_buffer_append(out, kc_span_text(real.data ? rest : fixed));
}

/* Appends the name of the innermost folder that a path starts with, if any, and gives the rest. */
static const char *put_fixed_prefix(const struct kc_folders *folders, struct kc_buffer *out,
                                    const char *real)
{
    const char *best_name = NULL, *best_rest = NULL;
    KC_FIELDS_EACH (name, kc_buffer_span(&folders->pairs), KC_TAG_NAME) {
        const char *rest = kc_path_within(real, kc_get_text(name_rest, KC_TAG_FOLDER));
        if (rest && (!best_rest || rest > best_rest)) {
            best_name = name.data;
            best_rest = rest;
        }
    }
    if (best_name)
        kc_buffer_printf(out, KC_FIXED_ROOT "%s", best_name);
    return best_name ? best_rest : real;
}

void kc_folders_to_fixed(const struct kc_folders *folders, struct kc_buffer *out, const char *real)
{
    kc_buffer_append(out, kc_span_text(put_fixed_prefix(folders, out, real)));
}

void kc_folders_fix_text(const struct kc_folders *folders, struct kc_buffer *out, const char *text)
{
    while (*text) {
        if (*text == '/')
            text = put_fixed_prefix(folders, out, text);
        size_t size = strcspn(text, " \n\"");
        size += text[size] != '\0';
        kc_buffer_append(out, KC_SPAN(text, size));
        text += size;
    }
}

void kc_folders_map_text(const struct kc_folders *folders, struct kc_buffer *out, const char *text)
{
    for (const char *root; (root = strstr(text, KC_FIXED_ROOT));) {
        const char *name = root + strlen(KC_FIXED_ROOT);
        size_t size = strspn(name, name_characters);
        struct kc_span real = find(folders, KC_SPAN(name, size));
        /* Within a longer path, as /home/me/kerncache/source, it is no fixed name. */
        bool fixed = real.data && (root == text || !strchr(name_characters, root[-1]) ||
                                   (root - text >= 2 && strncmp(root - 2, "-I", 2) == 0));
        kc_buffer_append(out, KC_SPAN(text, (size_t)((fixed ? root : name - 1) - text)));
        if (fixed)
            kc_buffer_append(out, real);
        text = fixed ? name + size : name - 1;
    }
    kc_buffer_append(out, kc_span_text(text));
}
