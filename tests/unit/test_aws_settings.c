#include "daemon/aws/settings.h"
#include "daemon/aws/text.h"
#include "tests/unit/helpers/unit.h"

KC_TEST(a_bucket_is_in_the_host_name_only_where_that_works)
{
    static const char *const cases[][5] = {
        {"", "", "eu-west-1", "builds", "https://builds.s3.eu-west-1.amazonaws.com"},
        {"", "", "cn-north-1", "builds", "https://builds.s3.cn-north-1.amazonaws.com.cn"},
        {"", "", "us-east-1", "a.b", "https://s3.us-east-1.amazonaws.com/a.b"},
        {"", "", "us-east-1", "Old_Name", "https://s3.us-east-1.amazonaws.com/Old_Name"},
        {"", "path", "us-east-1", "builds", "https://s3.us-east-1.amazonaws.com/builds"},
        {"http://store:9000", "", "auto", "builds", "http://store:9000/builds"},
        {"https://store/s3", "virtual", "auto", "builds", "https://builds.store/s3"},
    };
    for (size_t i = 0; i < KC_COUNT(cases); i++) {
        struct kc_aws_settings settings = {0};
        KC_TEXT_COPY(settings.s3_endpoint, kc_span_text(cases[i][0]));
        KC_TEXT_COPY(settings.addressing_style, kc_span_text(cases[i][1]));
        KC_BUFFER(url);
        kc_aws_bucket_url(&url, &settings, cases[i][2], cases[i][3]);
        assert_string_equal(url.data, cases[i][4]);
    }
}

KC_TEST(aws_region_comes_first_and_names_the_endpoint_of_sts)
{
    static const char *const variables[][2] = {
        {"AWS_CONFIG_FILE", "/dev/null"},     {"AWS_SHARED_CREDENTIALS_FILE", "/dev/null"},
        {"AWS_REGION", "eu-west-1"},          {"AWS_DEFAULT_REGION", "eu-west-2"},
        {"AWS_WEB_IDENTITY_TOKEN_FILE", "t"}, {"AWS_ROLE_ARN", "role"},
        {"AWS_ENDPOINT_URL", "http://store"}, {"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "True"},
    };
    for (size_t i = 0; i < KC_COUNT(variables); i++)
        setenv(variables[i][0], variables[i][1], 1);
    struct kc_aws_settings settings;
    assert_ok(kc_aws_settings_read(&settings));
    KC_BUFFER(url);
    kc_aws_sts_url(&url, &settings);
    assert_string_equal(url.data, "https://sts.eu-west-1.amazonaws.com");
}

KC_TEST(a_time_is_read_as_programs_write_it)
{
    static const char *const same[] = {"2030-01-31T12:00:00Z",      "2030-01-31T12:00:00.123456Z",
                                       "2030-01-31T12:00:00+00:00", "2030-01-31T13:30:00+0130",
                                       "2030-01-31 07:00:00-05:00", "2030-01-31T12:00:00",
                                       "2030-01-31T12:00:00UTC"};
    for (size_t i = 0; i < KC_COUNT(same); i++)
        assert_int_equal(kc_iso_time_ms(kc_span_text(same[i])), 1896091200000);
    assert_int_equal(kc_http_time_ms(kc_span_text("Thu, 31 Jan 2030 12:00:00 GMT")), 1896091200000);
    assert_int_equal(kc_iso_time_ms(kc_span_text("2030-01-31T12:00:00 CET")), 0);
    assert_int_equal(kc_iso_time_ms(kc_span_text("2030-01-31")), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bucket_is_in_the_host_name_only_where_that_works),
        cmocka_unit_test(aws_region_comes_first_and_names_the_endpoint_of_sts),
        cmocka_unit_test(a_time_is_read_as_programs_write_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
