#include "daemon/base/config.h"
#include "tests/unit/helpers/unit.h"

static struct kc_config config;

static int read_bytes(struct kc_span text)
{
    kc_config_init(&config);
    FILE *file = fmemopen((void *)text.data, text.size, "r");
    int rc = kc_config_read(&config, file, "k.conf");
    fclose(file);
    return rc;
}

static int read_text(const char *text)
{
    return read_bytes(kc_span_text(text));
}

KC_TEST(a_file_reads_the_same_however_it_was_saved)
{
    static const char *const texts[] = {
        "[store]\nmax_size = 1G\n[build]\njobs = 3\n",
        "[store]\r\nmax_size = 1G\r\n\r\n[build]\r\njobs = 3",
        "\xef\xbb\xbf[store]\nmax_size=1G\n[build]\njobs=3\n",
        "[Store]\n  MAX_SIZE = 1g\n[BUILD]\n\tJobs\t=\t3\t\n",
        "# caf\xe9\n[store] ; a\nmax_size = 1G # b\n[build]\njobs = 3 ; c\n",
        "[ store ]\nmax_size = 1G\n[build ]\njobs = 3\n",
        "[store]\nmax_size = \"1G\"\n[build]\njobs = '3'\n",
        "store.max_size = 1G\nbuild.jobs = 3\n",
        " ; a = b\n[store]\nmax_size: 1G\n[build] # [c]\njobs :3\n",
    };
    for (size_t i = 0; i < KC_COUNT(texts); i++) {
        assert_ok(read_text(texts[i]));
        assert_int_equal(config.store_max_size, 1 << 30);
        assert_int_equal(config.build_jobs, 3);
        assert_int_equal(config.build_timeout_ms, 600000);
    }
}

KC_TEST(a_quoted_path_is_the_path)
{
    assert_ok(read_text("[toolchains]\npaths = \"/opt/my cuda\"\n"));
    assert_string_equal(config.toolchain_paths, "/opt/my cuda");
}

KC_TEST(an_error_names_file_line_and_key)
{
    assert_fails(read_text("\n[store]\nmax_size = lots\nmemory = 1M\n"), KC_EINVAL,
                 "k.conf:3: store.max_size: 'lots' is not a size");
    assert_fails(read_text("[store]\nmax_sise = 1G\n"), KC_EINVAL,
                 "k.conf:2: store.max_sise: there is no such setting");
    assert_fails(read_text("[build]\njobs = 1025\n"), KC_EINVAL, "build.jobs: '1025' is more than");
    assert_fails(read_text("[build]\ntimeout = 0\n"), KC_EINVAL, "build.timeout: '0' is less than");
    assert_fails(read_text("[toolchains]\nsearch = maybe\n"), KC_EINVAL, "neither yes nor no");
    assert_fails(read_text("\n[store\n"), KC_EINVAL, "k.conf:2: expected [section]");
    assert_fails(read_bytes(KC_SPAN("\xff\xfe[\0s\0", 6)), KC_EINVAL, "not UTF-16");
}

KC_TEST(a_file_with_only_carriage_returns_is_not_taken_for_empty)
{
    assert_fails(read_text("# mine\r[store]\rmax_size = 1G\r"), KC_EINVAL, "k.conf:1: ");
}

KC_TEST(a_long_line_is_read_whole_or_refused)
{
    KC_BUFFER(text);
    kc_buffer_printf(&text, "[toolchains]\npaths = /%04000d\n", 0);
    assert_ok(read_text(text.data));
    assert_int_equal(strlen(config.toolchain_paths), 4001);
    kc_buffer_printf(&text, "# %09000d\n", 0);
    assert_fails(read_text(text.data), KC_EINVAL, "k.conf:3: the line is longer");
}

KC_TEST(users_go_by_name_or_number)
{
    kc_config_init(&config);
    assert_ok(kc_config_assign(&config, "server.admins=root, 1234  77"));
    assert_int_equal(config.admins.count, 3);
    assert_true(kc_uids_contain(&config.admins, 0) && kc_uids_contain(&config.admins, 77));
    assert_false(kc_uids_contain(&config.trusted_publishers, 0));
    assert_fails(kc_config_assign(&config, "server.admins"), KC_EINVAL, "SECTION.KEY=VALUE");
}

static void append_line(void *lines, const char *line)
{
    kc_buffer_printf(lines, "%s\n", line);
}

static void assert_warnings(const char *expected)
{
    KC_BUFFER(lines);
    kc_config_each_warning(&config, append_line, &lines);
    assert_string_equal(kc_buffer_text(&lines), expected);
}

KC_TEST(an_unknown_name_is_left_out_with_a_warning)
{
    assert_ok(read_text("server.admins = departed, @root, @no-such-group, 4294967296"));
    assert_true(kc_uids_contain(&config.admins, 0));
    assert_warnings("server.admins: left out, as unknown or past the limit of 4096 users: departed "
                    "@no-such-group 4294967296\n");
}

KC_TEST(a_number_without_a_unit_keeps_its_meaning_with_a_warning)
{
    assert_ok(read_text("store.max_size_per_user = 0\nbuild.jobs = 3\nstore.memory = 5B"));
    assert_warnings("");
    assert_ok(read_text("store.max_size = 50\nstore.max_pin = 14"));
    assert_int_equal(config.store_max_size, 50);
    assert_int_equal(config.store_max_pin_ms, 14000);
    assert_warnings("store.max_size: '50' has no unit, so it counts bytes\n"
                    "store.max_pin: '14' has no unit, so it counts seconds\n");
    assert_ok(read_text("store.max_size = 0"));
    assert_warnings("store.max_size: 0 is not \"no limit\": nothing will be stored\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_reads_the_same_however_it_was_saved),
        cmocka_unit_test(a_quoted_path_is_the_path),
        cmocka_unit_test(an_error_names_file_line_and_key),
        cmocka_unit_test(a_file_with_only_carriage_returns_is_not_taken_for_empty),
        cmocka_unit_test(a_long_line_is_read_whole_or_refused),
        cmocka_unit_test(users_go_by_name_or_number),
        cmocka_unit_test(an_unknown_name_is_left_out_with_a_warning),
        cmocka_unit_test(a_number_without_a_unit_keeps_its_meaning_with_a_warning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
