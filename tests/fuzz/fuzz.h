/*
 * A target is NAME.c, with the words of its format in NAME.dict and first inputs in seeds/NAME/,
 * both optional. Besides not crashing, it asserts what callers rely on.
 */
#pragma once

#include <assert.h>
#include <stdint.h>

#include "common/wire/wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input as a string of exactly its size, so that a read past the end is caught. Free it. */
static inline char *kc_fuzz_text(const uint8_t *data, size_t size)
{
    return strndup((const char *)data, size);
}

/*
 * Makes well-formed fields, which mutation alone rarely keeps. Each is a tag byte, a size byte and
 * the value; a size byte from 128 up stands for a number.
 */
static inline void kc_fuzz_fields(struct kc_buffer *fields, struct kc_span input)
{
    while (input.size >= 2) {
        uint8_t tag = (uint8_t)input.data[0], size = (uint8_t)input.data[1];
        input = kc_span_skip(input, 2);
        struct kc_span value = KC_SPAN(input.data, size < 128 ? KC_MIN(size, input.size) : 0);
        if (size < 128)
            kc_put(fields, tag, value);
        else
            kc_put_number(fields, tag, size - 128U);
        input = kc_span_skip(input, value.size);
    }
}
