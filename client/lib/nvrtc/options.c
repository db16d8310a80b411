#include "client/lib/nvrtc/options.h"

#include <stdio.h>

#include "client/lib/nvrtc/nvcc_options.h"

static int put_folder(struct kc_buffer *word, const struct kc_request *request, const char *path,
                      struct kc_folders *folders, unsigned number)
{
    if (!folders)
        return kc_request_resolve(request, word, path);
    char name[24];
    snprintf(name, sizeof(name), "include-%u", number);
    kc_buffer_printf(word, KC_FIXED_ROOT "%s", name);
    KC_BUFFER(real);
    int rc = kc_request_resolve(request, &real, path);
    return rc < 0 ? rc : kc_folders_add(folders, name, kc_buffer_span(&real));
}

int kc_options_fix(struct kc_buffer *out, const struct kc_request *request, struct kc_span options,
                   struct kc_folders *folders)
{
    KC_BUFFER(word);
    unsigned folder_count = 0;
    KC_FIELDS_EACH (option, options, KC_TAG_OPTION) {
        const char *folder = kc_text_after(option.data, KC_FOLDER_OPTION);
        const char *header = kc_text_after(option.data, KC_PRE_INCLUDE_OPTION);
        int rc = 0;
        kc_buffer_truncate(&word, 0);
        if (folder) {
            kc_buffer_append(&word, kc_span_text("-I"));
            rc = put_folder(&word, request, folder, folders, folder_count++);
        } else if (header && folders) {
            kc_buffer_append(&word, kc_span_text(KC_PRE_INCLUDE_OPTION));
            kc_folders_to_fixed(folders, &word, header);
        } else {
            kc_buffer_append(&word, option);
        }
        if (rc < 0 || (rc = kc_buffer_check(&word)) < 0)
            return rc;
        kc_put(out, KC_TAG_OPTION, kc_buffer_span(&word));
    }
    kc_put_text(out, KC_TAG_OPTION, "-I" KC_FIXED_STANDARD);
    return kc_buffer_check(out);
}
