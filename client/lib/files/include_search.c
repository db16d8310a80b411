#include "client/lib/files/include_search.h"

#include "client/lib/files/virtual_files.h"
#include "common/base/error.h"
#include "common/wire/prefetch.h"
#include "common/wire/wire.h"

static int keep_chunk(void *context, struct kc_span chunk)
{
    struct kc_buffer *text = context;
    if (text->size + chunk.size > KC_MAX_PREFETCHED_BYTES)
        return KC_ELIMIT;
    kc_buffer_append(text, chunk);
    return kc_buffer_check(text);
}

void kc_include_search_run(struct kc_include_search *out, const struct kc_folders *folders,
                           struct kc_span paths)
{
    *out = (struct kc_include_search){0};
    KC_FIELDS_EACH (path, paths, KC_TAG_PATH) {
        kc_buffer_truncate(&out->real_path, 0);
        kc_folders_to_real(folders, &out->real_path, path.data);
        struct kc_stamp stamp;
        if (out->real_path.failed ||
            kc_file_read(&stamp, kc_buffer_text(&out->real_path), keep_chunk, &out->text) < 0) {
            kc_buffer_deinit(&out->text);
            return;
        }
        out->reached++;
        out->fixed_path = path.data;
        out->stamp = stamp;
        if (stamp.state != KC_FILE_ABSENT)
            return;
    }
}

void kc_include_search_deinit(struct kc_include_search *search)
{
    kc_buffer_deinit(&search->real_path);
    kc_buffer_deinit(&search->text);
}
