#include <fcntl.h>
#include <sys/stat.h>

#include "common/fs/stamp.h"
#include "common/wire/wire.h"
#include "tests/unit/helpers/unit.h"

#define OLD_FILE "/bin/sh"

static struct kc_stamp stamp_of(const char *path)
{
    struct kc_stamp stamp;
    assert_ok(kc_stamp_path(&stamp, path));
    return stamp;
}

static struct kc_stamp stamp_of_loading(const char *path)
{
    struct kc_stamp stamp;
    KC_BUFFER(bytes);
    assert_ok(kc_stamp_load(&stamp, path, &bytes, SIZE_MAX));
    return stamp;
}

KC_TEST(what_is_no_regular_file_is_told_apart_and_never_opened)
{
    kc_write_text("file", "");
    assert_ok(mkfifo("fifo", 0600));
    assert_ok(symlink("loop", "loop"));
    static const struct {
        const char *path;
        enum kc_file_state state;
    } cases[] = {{"file", KC_FILE_REGULAR},     {"none", KC_FILE_ABSENT},
                 {"loop", KC_FILE_ABSENT},      {"file/below", KC_FILE_ABSENT},
                 {".", KC_FILE_FOLDER},         {"fifo", KC_FILE_SPECIAL},
                 {"/dev/zero", KC_FILE_SPECIAL}};
    for (size_t i = 0; i < KC_COUNT(cases); i++) {
        assert_int_equal(stamp_of(cases[i].path).state, cases[i].state);
        assert_int_equal(stamp_of_loading(cases[i].path).state, cases[i].state);
    }
}

KC_TEST(a_recent_change_is_not_settled_whatever_its_mtime)
{
    kc_write_text("file", "new");
    assert_ok(utimensat(AT_FDCWD, "file", (struct timespec[]){{1, 0}, {1, 0}}, 0));
    assert_false(stamp_of("file").settled);
    assert_true(stamp_of_loading(OLD_FILE).settled);
}

KC_TEST(a_file_whose_size_says_nothing_is_not_settled)
{
    assert_false(stamp_of_loading("/proc/version").settled);
}

KC_TEST(loading_stops_at_the_limit)
{
    kc_write_text("file", "12345");
    struct kc_stamp stamp;
    KC_BUFFER(bytes);
    assert_fails(kc_stamp_load(&stamp, "file", &bytes, 4), KC_ELIMIT, "file is past the limit");
    assert_ok(kc_stamp_load(&stamp, "file", &bytes, 5));
    assert_string_equal(bytes.data, "12345");
}

KC_TEST(a_stamp_travels_with_its_path)
{
    struct kc_stamp sent = stamp_of(OLD_FILE), received;
    KC_BUFFER(fields);
    kc_stamp_put(&fields, &sent, OLD_FILE);
    struct kc_span value = kc_get(kc_buffer_span(&fields), KC_TAG_FILE);
    const char *path;
    assert_ok(kc_stamp_get(&received, &path, value));
    assert_true(kc_stamp_equal(&sent, &received));
    assert_string_equal(path, OLD_FILE);
    assert_int_equal(kc_stamp_get(&received, &path, KC_SPAN(value.data, 55)), KC_EPROTOCOL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        KC_IN_FOLDER(what_is_no_regular_file_is_told_apart_and_never_opened),
        KC_IN_FOLDER(a_recent_change_is_not_settled_whatever_its_mtime),
        KC_IN_FOLDER(a_file_whose_size_says_nothing_is_not_settled),
        KC_IN_FOLDER(loading_stops_at_the_limit),
        KC_IN_FOLDER(a_stamp_travels_with_its_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
