#include "tests/unit/helpers/packed_entries.h"

#include "common/wire/wire.h"
#include "daemon/cache/trace.h"
#include "daemon/store/packing.h"
#include "tests/unit/helpers/unit.h"

struct kc_packed_entry kc_sample_packed_entry(unsigned number, unsigned version, int64_t owner,
                                              size_t size)
{
    KC_BUFFER(trace);
    KC_BUFFER(code);
    KC_BUFFER(artifact);
    struct kc_finding finding = {KC_FILE_REGULAR, 0, kc_digest_of(KC_SPAN_OF(version))};
    kc_trace_append(&trace, &(struct kc_probe){finding, kc_span_text("/home/alice/secret.h")});
    kc_append_noise(&code, size, (uint64_t)version << 32 | number);
    kc_put(&artifact, KC_TAG_PART, kc_buffer_span(&code));

    struct kc_record record = {.request = kc_digest_of(KC_SPAN_OF(number)),
                               .trace = kc_digest_of(kc_buffer_span(&trace)),
                               .artifact = kc_digest_of(kc_buffer_span(&artifact)),
                               .owner = owner,
                               .cost_ms = 40000,
                               .toolchain = "nvrtc-13.0"};
    return (struct kc_packed_entry){{record, 1000, "secret.cu", "sm_90"},
                                    kc_pack(kc_buffer_span(&trace)),
                                    kc_pack(kc_buffer_span(&artifact)),
                                    NULL};
}
