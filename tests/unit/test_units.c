#include "common/base/units.h"
#include "tests/unit/helpers/unit.h"

static uint64_t parsed(int (*parse)(uint64_t *, const char *), const char *text)
{
    uint64_t value;
    assert_ok(parse(&value, text));
    return value;
}

KC_TEST(quantities_are_read_as_people_write_them)
{
    assert_int_equal(parsed(kc_parse_bytes, "512"), 512);
    assert_int_equal(parsed(kc_parse_bytes, "64k"), 65536);
    assert_int_equal(parsed(kc_parse_bytes, "1.5G"), 1610612736);
    assert_int_equal(parsed(kc_parse_bytes, "10 GiB"), 10737418240);
    assert_int_equal(parsed(kc_parse_bytes, "10Gi"), 10737418240);
    assert_int_equal(parsed(kc_parse_ms, "1h30m"), 5400000);
    assert_int_equal(parsed(kc_parse_ms, "1d 2h 3min 4.5s"), 93784500);
    assert_int_equal(parsed(kc_parse_ms, "250ms"), 250);
    assert_int_equal(parsed(kc_parse_ms, "30"), 30000);
    assert_int_equal(parsed(kc_parse_ms, "0.29s"), 290);
    assert_int_equal(parsed(kc_parse_ms, "10M"), 600000);
    assert_int_equal(parsed(kc_parse_ms, "7d"), 604800000);
    assert_int_equal(parsed(kc_parse_count, "007"), 7);
}

KC_TEST(anything_else_is_refused_by_name)
{
    static const char *const texts[] = {"",
                                        "-1",
                                        "+1",
                                        "1e3",
                                        "nan",
                                        "1,5G",
                                        "1.G",
                                        ".5G",
                                        "10X",
                                        "G",
                                        "9999999T",
                                        "0x10",
                                        "1 2",
                                        "1h30",
                                        "30 1h",
                                        "1G5M",
                                        "1hm",
                                        "99999999d99999999d",
                                        "99999999999999999999999"};
    uint64_t value = 42;
    for (size_t i = 0; i < KC_COUNT(texts); i++) {
        assert_fails(kc_parse_bytes(&value, texts[i]), KC_EINVAL, texts[i]);
        assert_fails(kc_parse_ms(&value, texts[i]), KC_EINVAL, texts[i]);
    }
    assert_fails(kc_parse_count(&value, "1.5"), KC_EINVAL, "whole number");
    assert_int_equal(value, 42);
}

KC_TEST(quantities_are_written_in_the_largest_unit)
{
    assert_string_equal(kc_format_bytes(1023).text, "1023 B");
    assert_string_equal(kc_format_bytes(1536).text, "1.5 KiB");
    assert_string_equal(kc_format_bytes(UINT64_C(4) << 30).text, "4 GiB");
    assert_string_equal(kc_format_ms(90000).text, "1.5 min");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantities_are_read_as_people_write_them),
        cmocka_unit_test(anything_else_is_refused_by_name),
        cmocka_unit_test(quantities_are_written_in_the_largest_unit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
