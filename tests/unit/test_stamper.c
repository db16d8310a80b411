#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "client/lib/files/stamper.h"
#include "tests/unit/helpers/unit.h"

static int lowest_free_fd(void)
{
    KC_CLEANUP(kc_closep) int fd = open(".", O_PATH | O_CLOEXEC);
    return fd;
}

static void make_folders(unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        KC_BUFFER(path);
        kc_buffer_printf(&path, "%u/file", i);
        kc_write_text(path.data, path.data);
    }
}

KC_TEST(any_run_of_paths_is_stamped_as_each_would_be_alone)
{
    static const char *const folders[] = {"",      "link/", "loop/",   "0/file/",
                                          "0/../", "0//",   "none/../"};
    static const char *const names[] = {"file", "none", "fifo", "link", "", ".", "..", "file/"};
    make_folders(30);
    assert_ok(mkfifo("1/fifo", 0600));
    assert_ok(symlink("../0/file", "1/link"));
    assert_ok(symlink("1", "link"));
    assert_ok(symlink("loop", "loop"));

    int free_fd = lowest_free_fd();
    struct kc_stamper stamper = {0};
    uint64_t seed = 1;
    for (int step = 0; step < 5000; step++) {
        KC_BUFFER(path);
        size_t folder = kc_random(&seed) % 45;
        if (folder < KC_COUNT(folders))
            kc_buffer_printf(&path, "%s", folders[folder]);
        else
            kc_buffer_printf(&path, "%zu/", folder - KC_COUNT(folders));
        kc_buffer_printf(&path, "%s", names[kc_random(&seed) % KC_COUNT(names)]);

        struct kc_stamp alone, in_run;
        assert_ok(kc_stamp_path(&alone, kc_buffer_text(&path)));
        assert_ok(kc_stamper_stamp(&stamper, &in_run, kc_buffer_text(&path)));
        if (!kc_stamp_equal(&alone, &in_run))
            fail_msg("'%s' is stamped otherwise", kc_buffer_text(&path));
    }
    assert_true(stamper.opened > KC_COUNT(stamper.open));
    assert_in_range(lowest_free_fd(), free_fd, free_fd + KC_COUNT(stamper.open) + 1);
    kc_stamper_deinit(&stamper);
    assert_int_equal(lowest_free_fd(), free_fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        KC_IN_FOLDER(any_run_of_paths_is_stamped_as_each_would_be_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
