#include "client/lib/files/trace.h"

#include <stdio.h>

#include "client/lib/files/virtual_files.h"
#include "common/base/checksum.h"
#include "common/base/error.h"
#include "common/fs/paths.h"
#include "common/wire/wire.h"

/* To read in every build, in case it is linked anew. */
#define MAX_LINKED_BYTES ((size_t)128 << 20)

void kc_trace_clear(struct kc_trace *trace)
{
    kc_map_free_values(&trace->notes);
    kc_buffer_deinit(&trace->paths);
}

bool kc_note_refresh(struct kc_note *note, const struct kc_stamp *stamp, const char *real_path)
{
    if (kc_stamp_equal(stamp, &note->stamp))
        return true;
    uint64_t checksum = 0;
    struct kc_stamp relinked = note->stamp;
    relinked.ctime_ns = stamp->ctime_ns;
    if (!note->is_linked || !kc_stamp_equal(stamp, &relinked) ||
        kc_file_read(&(struct kc_stamp){0}, real_path, kc_checksum_add_chunk, &checksum) < 0 ||
        checksum != note->checksum)
        return false;
    note->stamp = *stamp;
    return true;
}

static int keep_note(struct kc_trace *trace, struct kc_span path, const struct kc_note *facts)
{
    if (trace->notes.count == KC_MAX_PROBES)
        return kc_fail(KC_ELIMIT, "the paths that the build looks at are past the limit of %d",
                       KC_MAX_PROBES);
    struct kc_note *note = KC_MAP_ADD(&trace->notes, path, struct kc_note, fixed_path);
    if (!note)
        return kc_fail_memory();
    note->stamp = facts->stamp;
    note->checksum = facts->checksum;
    note->is_linked = facts->is_linked;
    kc_put(&trace->paths, KC_TAG_PATH, path);
    return kc_buffer_check(&trace->paths);
}

static int add_note(struct kc_trace *trace, const char *fixed_path, const char *real_path)
{
    struct kc_span path = kc_span_text(fixed_path);
    if (kc_map_get(&trace->notes, path))
        return 0;
    struct kc_note note = {0};
    int rc = kc_file_stamp(&note.stamp, real_path);
    bool is_file = rc == 0 && note.stamp.state == KC_FILE_REGULAR;
    note.is_linked =
        is_file && note.stamp.size <= MAX_LINKED_BYTES && kc_path_has_hard_links(real_path);
    if (is_file && (!note.stamp.settled || note.is_linked))
        rc = kc_file_read(&(struct kc_stamp){0}, real_path, kc_checksum_add_chunk, &note.checksum);
    return rc < 0 ? rc : keep_note(trace, path, &note);
}

int kc_trace_note_as_read(struct kc_trace *trace, struct kc_span fixed_path,
                          const struct kc_stamp *stamp, struct kc_span text)
{
    uint64_t checksum = 0;
    if (text.size > 0 && !stamp->settled)
        kc_checksum_add(&checksum, text);
    pthread_mutex_lock(&trace->lock);
    int rc = kc_map_get(&trace->notes, fixed_path)
                 ? 0
                 : keep_note(trace, fixed_path,
                             &(struct kc_note){.stamp = *stamp, .checksum = checksum});
    pthread_mutex_unlock(&trace->lock);
    return kc_trace_mark_uncacheable(trace, rc);
}

int kc_trace_note_fixed(struct kc_trace *trace, const char *fixed_path, const char *real_path)
{
    kc_trace_note_in_parent(trace->parent, real_path);
    pthread_mutex_lock(&trace->lock);
    int rc = add_note(trace, fixed_path, real_path);
    pthread_mutex_unlock(&trace->lock);
    return kc_trace_mark_uncacheable(trace, rc);
}

int kc_trace_note(struct kc_trace *trace, const char *path)
{
    KC_BUFFER(real);
    KC_BUFFER(fixed);
    int rc = kc_path_absolute(&real, path);
    kc_folders_to_fixed(trace->folders, &fixed, kc_buffer_text(&real));
    if (rc == 0)
        rc = kc_buffer_check(&fixed);
    return rc < 0 ? kc_trace_mark_uncacheable(trace, rc)
                  : kc_trace_note_fixed(trace, fixed.data, real.data);
}

void kc_trace_note_in_parent(const struct kc_trace_parent *parent, const char *real_path)
{
    if (parent->trace &&
        !(parent->except.size > 0 && kc_text_after(real_path, parent->except.data)))
        kc_trace_note(parent->trace, real_path);
}

int kc_trace_mark_uncacheable(struct kc_trace *trace, int rc)
{
    for (; rc < 0 && trace; trace = trace->parent->trace) {
        pthread_mutex_lock(&trace->lock);
        if (!trace->uncacheable[0])
            snprintf(trace->uncacheable, sizeof(trace->uncacheable), "%s", kc_error_message());
        pthread_mutex_unlock(&trace->lock);
    }
    return rc;
}
