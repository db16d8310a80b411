/* What is read back from a disk that may have damaged it: packed blobs, traces and memo batches. */
#include <zstd.h>

#include "daemon/cache/memo.h"
#include "daemon/cache/trace.h"
#include "daemon/store/packing.h"
#include "tests/fuzz/fuzz.h"

static void read_trace(struct kc_span trace)
{
    KC_BUFFER(again);
    for (struct kc_probe probe; kc_trace_next(&trace, &probe);) {
        assert(probe.path.data[probe.path.size] == '\0');
        kc_buffer_truncate(&again, 0);
        kc_trace_append(&again, &probe);
        struct kc_probe copy;
        assert(kc_trace_next((struct kc_span[]){kc_buffer_span(&again)}, &copy));
        assert(kc_span_equal(KC_SPAN_OF(copy.finding), KC_SPAN_OF(probe.finding)));
        assert(kc_span_equal(copy.path, probe.path));
    }
}

static void read_memo(struct kc_span batch)
{
    KC_CLEANUP(kc_memo_deinit) struct kc_memo memo;
    kc_memo_init(&memo);
    kc_memo_restore(&memo, batch);
    assert(memo.tables.count <= kc_fields_count(batch, KC_TAG_FILE) && memo.unsaved.size == 0);
}

/* Packs the input, and damages the result at the place that its first two bytes choose. */
static void unpack_damaged(const uint8_t *data, size_t size)
{
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *packed = kc_pack(KC_SPAN(data, size));
    ((uint8_t *)packed->data)[data[0] % packed->size] ^= data[1];
    if (ZSTD_getFrameContentSize(packed->data, packed->size) > 1 << 20)
        return; /* allowed, but slow under ASan */
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *bytes = NULL;
    kc_unpack(&bytes, kc_blob_span(packed));
    assert(data[1] != 0 || (bytes && kc_span_equal(kc_blob_span(bytes), KC_SPAN(data, size))));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    KC_BUFFER(fields);
    kc_fuzz_fields(&fields, KC_SPAN(data, size));
    struct kc_span inputs[] = {KC_SPAN(data, size), kc_buffer_span(&fields)};
    for (size_t i = 0; i < KC_COUNT(inputs); i++) {
        read_trace(inputs[i]);
        read_memo(inputs[i]);
    }
    if (size >= 2)
        unpack_damaged(data, size);
    return 0;
}
