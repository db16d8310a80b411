/* What the unit tests share: cmocka, a scratch folder, and assertions on failures and bytes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef stop /* cmocka 2's */

#include "common/base/buffer.h"
#include "common/base/error.h"

#define KC_TEST(name) static void name(void **state __attribute__((unused)))

/* Runs a test in an empty working directory of its own. */
#define KC_IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, kc_enter_folder, kc_leave_folder)
int kc_enter_folder(void **state);
int kc_leave_folder(void **state);

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) != 0)                                                                           \
            fail_msg("%s failed: %s", #call, kc_error_message());                                  \
    } while (0)

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("'%s' is not in '%s'", part, text);                                           \
    } while (0)

/* The call gives this code, and a message that holds these words. */
#define assert_fails(call, code, words)                                                            \
    do {                                                                                           \
        assert_int_equal(call, code);                                                              \
        assert_contains(kc_error_message(), words);                                                \
    } while (0)

#define assert_span_equal(a, b) assert_true(kc_span_equal(a, b))

/* Creates the folders on the way. */
void kc_write_file(const char *path, struct kc_span bytes);
void kc_write_text(const char *path, const char *text);

/* Empty if there is no such file. */
struct kc_buffer kc_read_file(const char *path);

/* The next number of the sequence that `seed` is in. */
uint64_t kc_random(uint64_t *seed);

/* Appends bytes that do not compress, the same for the same seed. */
void kc_append_noise(struct kc_buffer *buffer, size_t size, uint64_t seed);
