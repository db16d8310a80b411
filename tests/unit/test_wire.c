#include "common/wire/wire.h"
#include "tests/unit/helpers/unit.h"

KC_TEST(the_format_is_fixed)
{
    struct kc_frame_header header = kc_frame_header(KC_MSG_FILES, 0x0102);
    assert_span_equal(KC_SPAN_OF(header), KC_SPAN("K\1\x23\0\2\1\0\0", 8));
    KC_BUFFER(fields);
    kc_put_text(&fields, KC_TAG_NAME, "ab");
    assert_span_equal(kc_buffer_span(&fields), KC_SPAN("\2\0\2\0\0\0ab\0", 9));
}

KC_TEST(a_frame_of_another_protocol_or_size_is_refused)
{
    struct kc_frame_header header = kc_frame_header(KC_MSG_STATS, KC_MAX_MESSAGE_BYTES);
    assert_ok(kc_frame_check(&header));
    header.size++;
    assert_fails(kc_frame_check(&header), KC_ELIMIT, "640 MiB");
    header.version = 9;
    assert_fails(kc_frame_check(&header), KC_EPROTOCOL, "protocol 9");
    header.magic = 'G';
    assert_fails(kc_frame_check(&header), KC_EPROTOCOL, "does not speak");
}

KC_TEST(fields_come_back_as_they_were_put)
{
    KC_BUFFER(buffer);
    kc_put_text(&buffer, KC_TAG_PART_NAME, "first");
    kc_put(&buffer, KC_TAG_PART, KC_SPAN("a\0b", 3));
    kc_put_text(&buffer, KC_TAG_PART_NAME, "second");
    kc_put(&buffer, KC_TAG_PART, (struct kc_span){0});
    kc_put_number(&buffer, KC_TAG_JOB, UINT64_MAX);
    struct kc_span fields = kc_buffer_span(&buffer);

    assert_int_equal(kc_fields_count(fields, KC_TAG_PART), 2);
    assert_string_equal(kc_get_text(fields, KC_TAG_PART_NAME), "first");
    assert_span_equal(kc_get(fields, KC_TAG_PART), KC_SPAN("a\0b", 3));
    assert_false(kc_value_is_text(kc_get(fields, KC_TAG_PART)));
    assert_string_equal(kc_get_paired(fields, KC_TAG_PART_NAME, "second").data, "");
    assert_int_equal(kc_get_number(fields, KC_TAG_JOB), UINT64_MAX);

    assert_null(kc_get(fields, KC_TAG_LOG).data);
    assert_null(kc_get_paired(fields, KC_TAG_PART_NAME, "third").data);
    assert_string_equal(kc_get_text(fields, KC_TAG_LOG), "");
    assert_int_equal(kc_get_number(fields, KC_TAG_PART), 0);
}

KC_TEST(a_field_cut_anywhere_or_without_its_nul_is_broken)
{
    KC_BUFFER(fields);
    kc_put_text(&fields, KC_TAG_TEXT, "value");
    assert_ok(kc_fields_check(kc_buffer_span(&fields)));
    for (size_t size = 1; size < fields.size; size++)
        assert_fails(kc_fields_check(KC_SPAN(fields.data, size)), KC_EPROTOCOL, "broken field");
    fields.data[fields.size - 1] = '!';
    assert_int_equal(kc_fields_check(kc_buffer_span(&fields)), KC_EPROTOCOL);
}

KC_TEST(an_error_travels_with_its_text_and_never_reads_as_success)
{
    KC_BUFFER(fields);
    kc_put_error(&fields, KC_EBUILD, "100%s wrong");
    assert_fails(kc_get_error(kc_buffer_span(&fields)), KC_EBUILD, "100%s wrong");
    assert_int_equal(kc_get_error(kc_span_text("")), KC_EPROTOCOL);

    KC_BUFFER(wrapping);
    kc_put_number(&wrapping, KC_TAG_CODE, UINT64_C(1) << 32);
    assert_int_equal(kc_get_error(kc_buffer_span(&wrapping)), KC_EPROTOCOL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_format_is_fixed),
        cmocka_unit_test(a_frame_of_another_protocol_or_size_is_refused),
        cmocka_unit_test(fields_come_back_as_they_were_put),
        cmocka_unit_test(a_field_cut_anywhere_or_without_its_nul_is_broken),
        cmocka_unit_test(an_error_travels_with_its_text_and_never_reads_as_success),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
