#include <stdio.h>

#include "common/fs/paths.h"
#include "daemon/nvrtc/watch.h"
#include "tests/unit/helpers/unit.h"

/* Whether a shell command moves the generation of a watch on `path`. */
static bool is_noticed(const char *path, const char *change)
{
    /* NOLINTBEGIN(cert-env33-c): the commands are this file's own */
    assert_ok(system("rm -rf ./* && mkdir -p v1/include v2/include && ln -s v1 cuda &&"
                     "echo 1 > v1/include/a.h && echo 2 > v2/include/a.h &&"
                     "ln v1/include/a.h hard && ln -s ../../far/b.h v1/include/b.h"));
    KC_CLEANUP(kc_watch_deinit) struct kc_watch watch;
    kc_watch_init(&watch);
    KC_BUFFER(absolute);
    assert_ok(kc_path_absolute(&absolute, path));
    assert_true(kc_watch_path(&watch, absolute.data));
    uint64_t before = kc_watch_sync(&watch);
    assert_ok(system(change));
    /* NOLINTEND(cert-env33-c) */
    return kc_watch_sync(&watch) != before;
}

KC_TEST(any_way_to_change_a_file_is_noticed)
{
    static const char *const changes[] = {
        "echo 3 > v1/include/a.h",        "echo 3 > hard",       "rm v1/include/a.h",
        "mv v2/include/a.h cuda/include", "ln -sfn v2 cuda",     "mv v1 v0",
        "chmod 0 v1/include/a.h",         "chmod 700 v1/include"};
    for (size_t i = 0; i < KC_COUNT(changes); i++)
        if (!is_noticed("cuda/include/a.h", changes[i]))
            fail_msg("%s", changes[i]);
}

KC_TEST(a_file_that_appears_is_noticed)
{
    assert_true(is_noticed("cuda/include/new.h", "touch v1/include/new.h"));
    assert_true(is_noticed("cuda/include/sub/a.h", "mv v2/include v1/include/sub"));
    assert_true(is_noticed("cuda/include/b.h", "mkdir far && touch far/b.h"));
    assert_true(is_noticed("hard/below.h", "rm hard"));
}

KC_TEST(reading_and_changes_elsewhere_are_not)
{
    assert_false(is_noticed("cuda/include/a.h", "cat hard > v2/include/a.h && touch v2/new"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        KC_IN_FOLDER(any_way_to_change_a_file_is_noticed),
        KC_IN_FOLDER(a_file_that_appears_is_noticed),
        KC_IN_FOLDER(reading_and_changes_elsewhere_are_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
