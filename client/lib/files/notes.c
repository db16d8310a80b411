#include "client/lib/files/notes.h"

#include "client/lib/files/standard_headers.h"
#include "common/base/checksum.h"
#include "common/base/error.h"
#include "common/wire/wire.h"

void kc_notes_deinit(struct kc_notes *notes)
{
    kc_map_free_values(&notes->by_path);
    kc_buffer_deinit(&notes->paths);
}

static int sum_chunk(void *checksum, struct kc_span chunk)
{
    kc_checksum_add(checksum, chunk);
    return 0;
}

int kc_notes_add(struct kc_notes *notes, const char *fixed_path, const char *real_path)
{
    struct kc_span path = kc_span_text(fixed_path);
    if (kc_map_get(&notes->by_path, path))
        return 0;
    if (notes->by_path.count == KC_MAX_PROBES)
        return kc_fail(KC_ELIMIT, "the paths that the build looks at are past the limit of %d",
                       KC_MAX_PROBES);
    KC_CLEANUP(kc_freep) struct kc_note *note = calloc(1, sizeof(*note) + path.size + 1);
    if (!note)
        return kc_fail_memory();
    memcpy(note->fixed_path, path.data, path.size);

    int rc = kc_header_stamp(&note->stamp, real_path);
    if (rc == 0 && note->stamp.state == KC_FILE_REGULAR && !note->stamp.settled)
        rc = kc_header_read(&(struct kc_stamp){0}, real_path, sum_chunk, &note->checksum);
    if (rc == 0)
        rc = kc_map_put(&notes->by_path, KC_SPAN(note->fixed_path, path.size), note);
    if (rc < 0)
        return rc;
    note = NULL;
    kc_put(&notes->paths, KC_TAG_PATH, path);
    return kc_buffer_check(&notes->paths);
}
