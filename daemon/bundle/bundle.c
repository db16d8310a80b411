#include "daemon/bundle/bundle.h"

#include <zstd.h>
#include <zstd_errors.h>

#include "common/base/error.h"
#include "common/wire/wire.h"
#include "daemon/cache/trace.h"
#include "daemon/store/packing.h"

#define MAGIC "kerncache bundle"

#define MAX_FIELDS_BYTES (64 << 10) /* of the head, a label or the end */

static void put_frame(struct kc_hasher *written, struct kc_buffer *out, const struct kc_blob *frame)
{
    out->failed |= !frame;
    kc_hasher_add(written, kc_blob_span(frame));
    kc_buffer_append(out, kc_blob_span(frame));
}

static void put_fields(struct kc_hasher *written, struct kc_buffer *out,
                       const struct kc_buffer *fields)
{
    struct kc_blob *frame = fields->failed ? NULL : kc_pack(kc_buffer_span(fields));
    put_frame(written, out, frame);
    kc_blob_unref(frame);
}

void kc_bundle_begin(struct kc_hasher *written, struct kc_buffer *out)
{
    KC_BUFFER(head);
    kc_put_text(&head, KC_TAG_TEXT, MAGIC);
    kc_put_number(&head, KC_TAG_VERSION, KC_BUNDLE_VERSION);
    kc_hasher_init(written);
    put_fields(written, out, &head);
}

void kc_bundle_add(struct kc_hasher *written, struct kc_buffer *out,
                   const struct kc_packed_entry *packed)
{
    /* Users mean nothing where it goes: the importer decides whom it serves. */
    struct kc_label label = packed->label;
    label.record.owner = label.holder = 0;
    label.record.publisher = KC_PUBLISHER_UNKNOWN;
    KC_BUFFER(fields);
    kc_label_put(&fields, &label);
    if (packed->outline)
        kc_put(&fields, KC_TAG_OUTLINE, kc_blob_span(packed->outline));
    put_fields(written, out, &fields);
    put_frame(written, out, packed->trace);
    put_frame(written, out, packed->artifact);
}

void kc_bundle_end(struct kc_hasher *written, struct kc_buffer *out)
{
    struct kc_hasher so_far = *written;
    struct kc_digest digest = kc_hasher_finish(&so_far);
    KC_BUFFER(end);
    kc_put(&end, KC_TAG_BUNDLE_DIGEST, KC_SPAN_OF(digest));
    put_fields(written, out, &end);
}

static int damaged(const struct kc_bundle_reader *reader, const char *how)
{
    return kc_fail(KC_EINVAL, "the bundle is damaged after %zu whole entries: %s", reader->count,
                   how);
}

static int take_frame(struct kc_bundle_reader *reader, size_t limit, struct kc_span *frame,
                      struct kc_blob **content)
{
    size_t size = ZSTD_findFrameCompressedSize(reader->rest.data, reader->rest.size);
    if (ZSTD_isError(size))
        return damaged(reader, ZSTD_getErrorCode(size) == ZSTD_error_srcSize_wrong
                                   ? "it is cut short"
                                   : ZSTD_getErrorName(size));
    *frame = KC_SPAN(reader->rest.data, size);
    int rc = kc_unpacked_size(*frame) > limit ? KC_ELIMIT : kc_unpack(content, *frame);
    if (rc < 0)
        return rc == KC_ENOMEM ? rc : damaged(reader, "a part of it does not unpack");
    kc_hasher_add(&reader->hasher, *frame);
    reader->rest = kc_span_skip(reader->rest, size);
    reader->unpacked_bytes += (*content)->size;
    return 0;
}

int kc_bundle_open(struct kc_bundle_reader *reader, struct kc_span bundle)
{
    *reader = (struct kc_bundle_reader){.rest = bundle};
    kc_hasher_init(&reader->hasher);
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *head = NULL;
    struct kc_span frame;
    int rc = take_frame(reader, MAX_FIELDS_BYTES, &frame, &head);
    if (rc == KC_ENOMEM)
        return rc;
    if (rc < 0 || strcmp(kc_get_text(kc_blob_span(head), KC_TAG_TEXT), MAGIC) != 0)
        return kc_fail(KC_EINVAL, "it is not a bundle as `kerncache export` writes one, or its "
                                  "start is damaged");
    uint64_t version = kc_get_number(kc_blob_span(head), KC_TAG_VERSION);
    if (version != KC_BUNDLE_VERSION)
        return kc_fail(KC_EINVAL, "the bundle has format %llu; kerncache %s reads format %d",
                       (unsigned long long)version, KC_VERSION, KC_BUNDLE_VERSION);
    return 0;
}

static bool is_trace(struct kc_span rest)
{
    struct kc_probe probe;
    for (size_t count = 0; rest.size > 0; count++)
        if (count == KC_MAX_PROBES || !kc_trace_next(&rest, &probe) ||
            !kc_value_is_text(probe.path) || probe.path.size >= PATH_MAX)
            return false;
    return true;
}

static bool is_artifact(struct kc_span bytes)
{
    return bytes.size <= KC_MAX_ARTIFACT_BYTES && kc_fields_check(bytes) == 0;
}

static int take_checked(struct kc_bundle_reader *reader, const struct kc_digest *digest,
                        bool (*is_well_formed)(struct kc_span), struct kc_span *frame)
{
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *content = NULL;
    int rc = take_frame(reader, KC_MAX_MESSAGE_BYTES, frame, &content);
    if (rc < 0)
        return rc;
    struct kc_digest found = kc_digest_of(kc_blob_span(content));
    if (!kc_digest_equal(&found, digest))
        return damaged(reader, "an entry does not have the digest on its label");
    return is_well_formed(kc_blob_span(content)) ? 0 : damaged(reader, "an entry is malformed");
}

int kc_bundle_next(struct kc_bundle_reader *reader, struct kc_bundle_entry *out)
{
    struct kc_hasher before = reader->hasher;
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *fields = NULL;
    struct kc_span frame;
    int rc = take_frame(reader, MAX_FIELDS_BYTES, &frame, &fields);
    if (rc < 0)
        return rc;

    struct kc_span claimed = kc_get(kc_blob_span(fields), KC_TAG_BUNDLE_DIGEST);
    if (claimed.data) {
        struct kc_digest digest = kc_hasher_finish(&before);
        if (!kc_span_equal(claimed, KC_SPAN_OF(digest)))
            return damaged(reader, "it does not have the digest at its end");
        return reader->rest.size > 0 ? damaged(reader, "other bytes follow its end") : 0;
    }

    struct kc_bundle_entry entry = {.packed_label = frame};
    if (kc_label_get(&entry.label, kc_blob_span(fields)) < 0)
        return damaged(reader, "a label is malformed");
    rc = take_checked(reader, &entry.label.record.trace, is_trace, &entry.packed_trace);
    if (rc == 0)
        rc =
            take_checked(reader, &entry.label.record.artifact, is_artifact, &entry.packed_artifact);
    if (rc < 0)
        return rc;
    reader->count++;
    *out = entry;
    return 1;
}
