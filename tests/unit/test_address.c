#include "daemon/backends/backends.h"
#include "tests/unit/helpers/unit.h"

KC_TEST(a_server_is_named_as_other_clients_name_it)
{
    static const struct {
        const char *url, *shown, *user, *password;
        unsigned database;
    } cases[] = {
        {"redis://cache", "redis://cache:6379", "", "", 0},
        {"REDIS://cache:7000/", "redis://cache:7000", "", "", 0},
        {"valkeys://cache/3", "rediss://cache:6379", "", "", 3},
        {"rediss://:pw@cache:1", "rediss://cache:1", "", "pw", 0},
        {"redis://pw@cache", "redis://cache:6379", "", "pw", 0},
        {"redis://me:p@s/s:w%40%2f%zz%@[::1]:65535/15", "redis://[::1]:65535", "me",
         "p@s/s:w@/%zz%", 15},
    };
    for (size_t i = 0; i < KC_COUNT(cases); i++) {
        const struct kc_backend *backend;
        struct kc_address address;
        assert_ok(kc_backend_for_url(&backend, &address, cases[i].url));
        assert_string_equal(address.shown, cases[i].shown);
        assert_string_equal(address.user, cases[i].user);
        assert_string_equal(address.password, cases[i].password);
        assert_int_equal(address.database, cases[i].database);
        assert_string_equal(address.folder, "");
    }
}

KC_TEST(a_folder_may_be_escaped_or_not)
{
    static const char *const urls[] = {"file:///équipe/my cache",
                                       "File://localhost/équipe/my cache",
                                       "file:///%C3%A9quipe/my%20cache"};
    for (size_t i = 0; i < KC_COUNT(urls); i++) {
        const struct kc_backend *backend;
        struct kc_address address;
        assert_ok(kc_backend_for_url(&backend, &address, urls[i]));
        assert_string_equal(address.folder, "/équipe/my cache");
    }
}

KC_TEST(a_prefix_is_taken_as_it_is_written)
{
    static const char *const cases[][3] = {
        {"s3://builds", "", "s3://builds"},
        {"S3://builds/", "", "s3://builds"},
        {"s3://builds//l'équipe/a%20b c/", "l'équipe/a%20b c/", "s3://builds/l'équipe/a%20b c"},
    };
    for (size_t i = 0; i < KC_COUNT(cases); i++) {
        const struct kc_backend *backend;
        struct kc_address address;
        assert_ok(kc_backend_for_url(&backend, &address, cases[i][0]));
        assert_string_equal(address.bucket, "builds");
        assert_string_equal(address.prefix, cases[i][1]);
        assert_string_equal(address.shown, cases[i][2]);
    }
}

KC_TEST(a_refusal_names_the_cause_and_never_the_password)
{
    static const char *const cases[][2] = {
        {"cache:6379", "must start with"},
        {"http://:hunter2@cache", "must start with"},
        {"file://shared/cache", "whole path"},
        {"file:///a%00b", "NUL"},
        {"redis://:hunter2@", "no host"},
        {"redis://:hunter2", "no host"},
        {"redis://me:hunter2", "PORT"},
        {"redis://:hunter2@cache:65536", "PORT"},
        {"redis://cache:0", "PORT"},
        {"redis://cache?password=hunter2", "PORT"},
        {"s3://me:hunter2@builds", "name"},
        {"s3://store:9000/builds", "AWS_ENDPOINT_URL"},
        {"s3:///builds", "name"},
        {"s3://builds/a/../b", ". or .."},
        {"s3://builds?secret=hunter2", "name"},
        {"s3://builds/c++", "a +"},
        {"s3://builds/a/kerncache-tier-1", "as it is added"},
    };
    for (size_t i = 0; i < KC_COUNT(cases); i++) {
        const struct kc_backend *backend;
        struct kc_address address;
        assert_fails(kc_backend_for_url(&backend, &address, cases[i][0]), KC_EINVAL, cases[i][1]);
        assert_null(strstr(kc_error_message(), "hunter2"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_server_is_named_as_other_clients_name_it),
        cmocka_unit_test(a_folder_may_be_escaped_or_not),
        cmocka_unit_test(a_prefix_is_taken_as_it_is_written),
        cmocka_unit_test(a_refusal_names_the_cause_and_never_the_password),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
