#include <errno.h>
#include <sys/socket.h>

#include "common/fs/paths.h"
#include "tests/unit/helpers/unit.h"

static void assert_absolute(const char *path, const char *expected)
{
    KC_BUFFER(absolute);
    assert_ok(kc_path_absolute(&absolute, path));
    assert_string_equal(absolute.data, expected);
}

KC_TEST(an_absolute_path_keeps_only_what_links_could_change)
{
    assert_absolute("//a/./b//", "/a/b");
    assert_absolute("/a/../b", "/a/../b");
    assert_ok(chdir("/"));
    assert_absolute(".", "/");
    assert_absolute("a", "/a");
    assert_ok(chdir("/dev"));
    assert_absolute("./.a", "/dev/.a");
}

KC_TEST(folders_are_made_on_the_way)
{
    assert_ok(kc_path_make_folders("a//b c/d/", 0700));
    assert_ok(kc_path_make_folders("a/b c/d", 0700));
    kc_write_text("a/b c/d/file", "");
    assert_fails(kc_path_make_folders("a/b c/d/file/e", 0700), KC_EIO, "file/e: Not a directory");
}

KC_TEST(a_socket_can_lie_deeper_than_an_address_holds)
{
    KC_BUFFER(path);
    kc_buffer_printf(&path, "%0200d", 0);
    assert_ok(kc_path_make_folders(path.data, 0700));
    kc_buffer_printf(&path, "/socket");
    KC_CLEANUP(kc_closep) int server = socket(AF_UNIX, SOCK_STREAM, 0);
    KC_CLEANUP(kc_closep) int client = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_ok(kc_socket_bind(server, path.data));
    assert_ok(listen(server, 1));
    assert_ok(access(path.data, F_OK));
    assert_ok(kc_socket_connect(client, path.data));

    kc_buffer_printf(&path, "%0200d", 0);
    assert_int_equal(kc_socket_connect(client, path.data), -1);
    assert_int_equal(errno, ENAMETOOLONG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        KC_IN_FOLDER(an_absolute_path_keeps_only_what_links_could_change),
        KC_IN_FOLDER(folders_are_made_on_the_way),
        KC_IN_FOLDER(a_socket_can_lie_deeper_than_an_address_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
