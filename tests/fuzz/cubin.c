/* The ELF reader, which also sees artifacts that clients hand in. */
#include "common/cuda/spec.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct kc_span cubin = KC_SPAN(data, size);
    unsigned arch = kc_cubin_arch(cubin);
    if (kc_cubin_has_kernel(cubin) || arch != 0)
        assert(memcmp(data, "\177ELF", 4) == 0);

    struct kc_spec spec = {.kind = KC_SPEC_NVRTC, .arch = kc_arch_of(90)};
    KC_BUFFER(artifact);
    kc_put(&artifact, KC_TAG_PART, cubin);
    assert((kc_spec_check_artifact(&spec, kc_buffer_span(&artifact)) == 0) == (arch == 90));
    return 0;
}
