#include "client/lib/files/depfile.h"

#include "common/base/error.h"
#include "common/wire/wire.h"

typedef void rewrite_fn(const struct kc_folders *folders, struct kc_buffer *out, const char *text);

static int rewrite(struct kc_buffer *text, const struct kc_folders *folders, rewrite_fn *function)
{
    KC_CLEANUP(kc_folders_deinit) struct kc_folders escaped = {0};
    KC_FIELDS_EACH (name, kc_buffer_span(&folders->pairs), KC_TAG_NAME) {
        KC_BUFFER(path);
        for (const char *c = kc_get_text(name_rest, KC_TAG_FOLDER); *c; c++)
            kc_buffer_append(&path, *c == ' ' ? kc_span_text("\\ ") : KC_SPAN(c, 1));
        if (path.failed || kc_folders_add(&escaped, name.data, kc_buffer_span(&path)) < 0)
            return kc_fail_memory();
    }
    KC_BUFFER(before);
    before = kc_buffer_move(text);
    function(&escaped, text, kc_buffer_text(&before));
    return before.failed ? kc_fail_memory() : kc_buffer_check(text);
}

int kc_depfile_to_real(struct kc_buffer *text, const struct kc_folders *folders)
{
    return rewrite(text, folders, kc_folders_map_text);
}

int kc_depfile_to_fixed(struct kc_buffer *text, const struct kc_folders *folders)
{
    KC_BUFFER(original);
    KC_BUFFER(restored);
    kc_buffer_append(&original, kc_buffer_span(text));
    int rc = rewrite(text, folders, kc_folders_fix_text);
    kc_buffer_append(&restored, kc_buffer_span(text));
    if (rc < 0 || (rc = kc_depfile_to_real(&restored, folders)) < 0)
        return rc;
    return kc_span_equal(kc_buffer_span(&original), kc_buffer_span(&restored))
               ? 0
               : kc_fail(KC_EINVAL, "its depfile could not be restored as it is");
}
