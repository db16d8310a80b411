#include <sys/stat.h>

#include "daemon/backends/secret.h"
#include "tests/unit/helpers/unit.h"

#define KEY "0123456789abcdef0123456789abcdef"

static int read_key(struct kc_buffer *out)
{
    kc_buffer_truncate(out, 0);
    return kc_secret_read(out, "key", KC_MIN_KEY_BYTES, true);
}

KC_TEST(an_editor_does_not_change_the_key)
{
    static const char *const files[] = {KEY, KEY "\n", KEY "\r\n\r\n", "\xef\xbb\xbf" KEY "\r\n"};
    KC_BUFFER(key);
    for (size_t i = 0; i < KC_COUNT(files); i++) {
        kc_write_text("key", files[i]);
        assert_ok(chmod("key", 0640));
        assert_ok(read_key(&key));
        assert_string_equal(key.data, KEY);
    }
}

KC_TEST(a_key_that_is_missing_or_short_is_refused)
{
    KC_BUFFER(key);
    assert_fails(read_key(&key), KC_EINVAL, "No such file");
    kc_write_file("key", KC_SPAN(KEY, 31));
    assert_ok(chmod("key", 0600));
    assert_fails(read_key(&key), KC_EINVAL, "holds 31 bytes, and needs 32");
    assert_fails(kc_secret_read(&key, ".", 1, false), KC_EINVAL, "not a regular file");
}

KC_TEST(a_key_that_is_made_is_private_and_never_replaced)
{
    KC_BUFFER(first);
    KC_BUFFER(second);
    struct stat status;
    assert_ok(kc_secret_create("key"));
    assert_ok(read_key(&first));
    assert_ok(kc_secret_create("key"));
    assert_ok(read_key(&second));
    assert_string_equal(first.data, second.data);
    assert_ok(stat("key", &status));
    assert_int_equal(status.st_mode & 0777, 0600);
    assert_int_equal(status.st_nlink, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        KC_IN_FOLDER(an_editor_does_not_change_the_key),
        KC_IN_FOLDER(a_key_that_is_missing_or_short_is_refused),
        KC_IN_FOLDER(a_key_that_is_made_is_private_and_never_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
