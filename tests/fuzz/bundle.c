/* A bundle, which any user may import, and a header of the cluster tier. */
#include <zstd.h>

#include "daemon/bundle/bundle.h"
#include "daemon/remote/objects.h"
#include "daemon/store/packing.h"
#include "tests/fuzz/fuzz.h"

/* Larger frames are allowed, but slow under ASan. */
static bool is_small(struct kc_span rest)
{
    for (size_t size; !ZSTD_isError(size = ZSTD_findFrameCompressedSize(rest.data, rest.size));) {
        if (ZSTD_getFrameContentSize(rest.data, size) > 1 << 20)
            return false;
        rest = kc_span_skip(rest, size);
    }
    return true;
}

static int read_bundle(struct kc_span bundle)
{
    struct kc_bundle_reader reader;
    struct kc_bundle_entry entry;
    int rc = is_small(bundle) ? kc_bundle_open(&reader, bundle) : -1;
    while (rc >= 0 && (rc = kc_bundle_next(&reader, &entry)) > 0) {
        struct kc_packed_entry packed = {entry.label, kc_blob_copy(entry.packed_trace),
                                         kc_blob_copy(entry.packed_artifact), NULL};
        assert(kc_packed_entry_check(&packed) == 0);
        kc_packed_entry_deinit(&packed);
    }
    return rc;
}

/* Mutation never hits a digest, so the input is wrapped in a bundle that has them right. */
static void write_bundle(struct kc_buffer *out, struct kc_span contents)
{
    struct kc_digest digest = kc_digest_of(contents);
    struct kc_packed_entry packed = {{.record = {.trace = digest, .artifact = digest}},
                                     kc_pack(contents),
                                     kc_pack(contents),
                                     NULL};
    struct kc_hasher written;
    kc_bundle_begin(&written, out);
    kc_bundle_add(&written, out, &packed);
    kc_bundle_end(&written, out);
    kc_packed_entry_deinit(&packed);
}

/* The input's fields come first, so they override those of a sound header. */
static void read_header(struct kc_buffer *fields)
{
    kc_label_put(fields, &(struct kc_label){0});
    kc_put(fields, KC_TAG_PACKED_DIGEST, KC_SPAN_OF((struct kc_digest){{0}}));
    kc_put_text(fields, KC_TAG_PACKED_TRACE, "");
    struct kc_entry_header header;
    if (kc_entry_header_parse(&header, kc_buffer_span(fields)) == 0)
        assert(strlen(header.label.name) < sizeof(header.label.name) &&
               strlen(header.label.arch) < sizeof(header.label.arch) &&
               header.packed_size <= KC_MAX_MESSAGE_BYTES);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    KC_BUFFER(fields);
    KC_BUFFER(bundle);
    kc_fuzz_fields(&fields, KC_SPAN(data, size));
    write_bundle(&bundle, kc_buffer_span(&fields));
    read_bundle(KC_SPAN(data, size));
    read_bundle(kc_buffer_span(&bundle));
    read_header(&fields);
    if (size >= 3) {
        ((uint8_t *)bundle.data)[(data[0] << 8 | data[1]) % bundle.size] ^= data[2];
        read_bundle(kc_buffer_span(&bundle));
    }
    return 0;
}
