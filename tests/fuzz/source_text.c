/* The check of a source's encoding. */
#include "common/cuda/source_text.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct kc_span text = KC_SPAN(data, size);
    if (kc_text_prepare(&text, "k.cu") == 0) {
        assert(text.size + 3 >= size && text.data + text.size == (const char *)data + size);
        assert(!memchr(text.data, 0, text.size));
    }
    return 0;
}
