/* Every file system here passes for one type, which is NFS unless a test says otherwise. */
#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/vfs.h>

#include "common/fs/mounts.h"
#include "common/fs/stamp.h"
#include "daemon/nvrtc/watch.h"
#include "tests/unit/helpers/unit.h"

static long type = NFS_SUPER_MAGIC;

int statfs(const char *path, struct statfs *status)
{
    (void)path;
    *status = (struct statfs){.f_type = type};
    return 0;
}

KC_TEST(a_remote_file_is_opened_to_be_stamped_and_needs_longer_to_settle)
{
    kc_write_text("file", "");
    assert_int_equal(kc_path_locality("file"), KC_NETWORKED);
    KC_CLEANUP(kc_closep) int events = inotify_init1(IN_NONBLOCK);
    assert_true(inotify_add_watch(events, "file", IN_OPEN) >= 0);
    sleep(3); /* enough on a local disk */

    struct kc_stamp stamp;
    assert_ok(kc_stamp_path(&stamp, "file"));
    assert_false(stamp.settled);
    assert_true(read(events, (char[256]){0}, 256) > 0);
}

KC_TEST(a_remote_file_cannot_be_watched)
{
    KC_CLEANUP(kc_watch_deinit) struct kc_watch watch;
    kc_watch_init(&watch);
    assert_false(kc_watch_path(&watch, "/bin/sh"));
}

KC_TEST(a_type_that_is_not_listed_is_local_only_as_the_root)
{
    assert_int_equal(kc_path_locality("/"), KC_NETWORKED);
    type = EXT4_SUPER_MAGIC;
    assert_int_equal(kc_path_locality("/proc"), KC_LOCAL);
    type = 0x12345678;
    assert_int_equal(kc_path_locality("/proc"), KC_MAYBE_NETWORKED);
    assert_int_equal(kc_path_locality("/"), KC_LOCAL);
    assert_true(kc_mount_is_remote(1, 2, "/"));
    type = NFS_SUPER_MAGIC;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        KC_IN_FOLDER(a_remote_file_is_opened_to_be_stamped_and_needs_longer_to_settle),
        KC_IN_FOLDER(a_remote_file_cannot_be_watched),
        KC_IN_FOLDER(a_type_that_is_not_listed_is_local_only_as_the_root),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
