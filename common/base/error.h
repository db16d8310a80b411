/* The message that goes with a KC_E* code: one per thread, read with kc_error_message(). */
#pragma once

#include "common/base/cleanup.h"
#include "kerncache.h"

/* The arguments may include the present message, to add to it. */
void kc_error_set(const char *format, ...) KC_PRINTF(1, 2);

/* Records the cause and gives the code: `return kc_fail(KC_EIO, "cannot read %s: %m", path);` */
#define kc_fail(code, ...) (kc_error_set(__VA_ARGS__), (code))

#define kc_fail_memory() kc_fail(KC_ENOMEM, "out of memory")
