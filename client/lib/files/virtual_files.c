#include "client/lib/files/virtual_files.h"

#include <sys/stat.h>

#include "client/lib/files/listing.h"
#include "client/lib/files/search_path.h"
#include "client/lib/files/standard_headers.h"
#include "common/base/checksum.h"

/* A checksum stands for the time of change, so that the daemon tells two texts apart. */
static struct kc_stamp stamp_of(struct kc_span text, uint64_t inode)
{
    uint64_t checksum = 0;
    kc_checksum_add(&checksum, text);
    return (struct kc_stamp){.state = KC_FILE_REGULAR,
                             .settled = true,
                             .device = UINT64_MAX,
                             .inode = inode,
                             .size = text.size,
                             .mtime_ns = (int64_t)checksum};
}

/* `text` may point into `storage`. */
static bool find(const char *path, struct kc_stamp *stamp, struct kc_span *text,
                 struct kc_buffer *storage)
{
    const char *header = kc_text_after(path, KC_FIXED_STANDARD "/");
    const char *searched = kc_text_after(path, KC_SEARCH_ROOT);
    const char *value = kc_text_after(path, KC_VALUE_ROOT);
    const char *timed = kc_text_after(path, KC_MTIME_ROOT);
    enum kc_file_state state;
    uint64_t inode = 0;
    if (header) {
        inode = kc_standard_header_find(text, header);
        state = inode ? KC_FILE_REGULAR : KC_FILE_ABSENT;
    } else if (value || timed) {
        struct stat status = {0};
        if (timed)
            stat(timed, &status);
        kc_buffer_printf(storage, "%s%lld", value ? value : "", (long long)status.st_mtime);
        state = storage->failed ? KC_FILE_UNREADABLE : KC_FILE_REGULAR;
        *text = kc_buffer_span(storage);
    } else if (searched || kc_path_is_listing(path)) {
        state = searched ? kc_search_path_read(storage, searched) : kc_listing_read(storage, path);
        *text = kc_buffer_span(storage);
    } else {
        return false;
    }
    if (state != KC_FILE_REGULAR)
        *text = kc_span_text("");
    *stamp = state == KC_FILE_REGULAR ? stamp_of(*text, inode) : (struct kc_stamp){.state = state};
    return true;
}

bool kc_virtual_file_stamp(struct kc_stamp *out, const char *path)
{
    KC_BUFFER(storage);
    struct kc_span text;
    return find(path, out, &text, &storage);
}

int kc_file_stamp(struct kc_stamp *out, const char *path)
{
    return kc_virtual_file_stamp(out, path) ? 0 : kc_stamp_path(out, path);
}

int kc_file_read(struct kc_stamp *out, const char *path, kc_chunk_fn *consume, void *context)
{
    KC_BUFFER(storage);
    struct kc_span text;
    if (!find(path, out, &text, &storage))
        return kc_stamp_read(out, path, consume, context);
    int rc = 0;
    for (size_t size; rc == 0 && text.size > 0; text = kc_span_skip(text, size)) {
        size = KC_MIN(text.size, (size_t)KC_MAX_CHUNK_BYTES);
        rc = consume(context, KC_SPAN(text.data, size));
    }
    return rc;
}

int kc_file_load(struct kc_stamp *out, const char *path, struct kc_buffer *bytes)
{
    KC_BUFFER(storage);
    struct kc_span text;
    if (!find(path, out, &text, &storage))
        return kc_stamp_load(out, path, bytes, KC_MAX_HEADER_BYTES);
    kc_buffer_append(bytes, text);
    return kc_buffer_check(bytes);
}
