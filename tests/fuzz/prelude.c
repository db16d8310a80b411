/* Finding the #include lines that a source starts with. */
#include "daemon/nvrtc/prelude.h"
#include "tests/fuzz/fuzz.h"

static bool take_prelude(struct kc_buffer *out, struct kc_span source)
{
    KC_BUFFER(fields);
    kc_put_number(&fields, KC_TAG_KIND, KC_SPEC_NVRTC);
    kc_put_text(&fields, KC_TAG_NAME, "k.cu");
    kc_put(&fields, KC_TAG_SOURCE, source);
    kc_put_text(&fields, KC_TAG_ARCH, "sm_90");
    struct kc_spec spec;
    return kc_spec_parse(&spec, kc_buffer_span(&fields)) == 0 && kc_prelude_spec(out, &spec);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    KC_BUFFER(first);
    if (!take_prelude(&first, KC_SPAN(data, size)))
        return 0;

    /* A prelude is its own prelude. */
    KC_BUFFER(second);
    assert(take_prelude(&second, kc_get(kc_buffer_span(&first), KC_TAG_SOURCE)));
    assert(kc_span_equal(kc_buffer_span(&first), kc_buffer_span(&second)));
    return 0;
}
