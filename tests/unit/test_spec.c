#include "common/cuda/spec.h"
#include "tests/unit/helpers/unit.h"

static struct kc_buffer least_spec(void)
{
    struct kc_buffer fields = {0};
    kc_put_number(&fields, KC_TAG_KIND, KC_SPEC_NVRTC);
    kc_put_text(&fields, KC_TAG_NAME, "k.cu");
    kc_put_text(&fields, KC_TAG_SOURCE, "");
    kc_put_text(&fields, KC_TAG_ARCH, "sm_90a");
    return fields;
}

static int parse_with(enum kc_tag tag, struct kc_span value, size_t times)
{
    KC_CLEANUP(kc_buffer_deinit) struct kc_buffer fields = least_spec();
    while (times-- > 0)
        kc_put(&fields, tag, value);
    return kc_spec_parse(&(struct kc_spec){0}, kc_buffer_span(&fields));
}

KC_TEST(it_is_whole_or_refused)
{
    KC_CLEANUP(kc_buffer_deinit) struct kc_buffer fields = least_spec();
    struct kc_spec spec;
    for (size_t size = 0; size < fields.size; size++)
        assert_int_equal(kc_spec_parse(&spec, KC_SPAN(fields.data, size)), KC_EPROTOCOL);
    assert_ok(kc_spec_parse(&spec, kc_buffer_span(&fields)));
    assert_string_equal(spec.name, "k.cu");
    assert_string_equal(spec.arch.name, "sm_90a");
    assert_int_equal(spec.output, KC_OUTPUT_CUBIN);
}

KC_TEST(a_field_that_is_not_understood_refuses_it)
{
    assert_fails(parse_with(31, kc_span_text("x"), 1), KC_EPROTOCOL, "upgrade the daemon");
    assert_fails(parse_with(KC_TAG_OUTPUT, KC_SPAN_OF((uint64_t){9}), 1), KC_EPROTOCOL, "output");
    assert_fails(parse_with(KC_TAG_HEADER_NAME, kc_span_text("h"), 1), KC_EPROTOCOL, "header");
    assert_fails(parse_with(KC_TAG_OPTION, kc_span_text("--pch"), 1), KC_EINVAL, "--pch");
}

KC_TEST(text_cannot_hide_behind_a_nul)
{
    static const enum kc_tag tags[] = {KC_TAG_NAME, KC_TAG_OPTION, KC_TAG_EXPRESSION};
    for (size_t i = 0; i < KC_COUNT(tags); i++)
        assert_fails(parse_with(tags[i], KC_SPAN("-w\0-G", 5), 1), KC_EPROTOCOL, "malformed");
}

KC_TEST(each_limit_is_exact)
{
    assert_ok(parse_with(KC_TAG_OPTION, kc_span_text("-w"), KC_MAX_OPTIONS));
    assert_fails(parse_with(KC_TAG_OPTION, kc_span_text("-w"), KC_MAX_OPTIONS + 1), KC_ELIMIT,
                 "options are past the limit of 16384");
    assert_ok(parse_with(KC_TAG_EXPRESSION, kc_span_text("k"), KC_MAX_NAMES));
    assert_fails(parse_with(KC_TAG_EXPRESSION, kc_span_text("k"), KC_MAX_NAMES + 1), KC_ELIMIT,
                 "name expressions");

    KC_CLEANUP(kc_freep) char *zeros = calloc(1, KC_MAX_SOURCE_BYTES + 1);
    assert_ok(parse_with(KC_TAG_SOURCE, KC_SPAN(zeros, KC_MAX_SOURCE_BYTES), 1));
    assert_fails(parse_with(KC_TAG_SOURCE, KC_SPAN(zeros, KC_MAX_SOURCE_BYTES + 1), 1), KC_ELIMIT,
                 "64 MiB");
    assert_fails(parse_with(KC_TAG_OPTION, KC_SPAN(zeros, KC_MAX_OPTION_BYTES + 1), 1), KC_ELIMIT,
                 "1 MiB");
}

KC_TEST(a_cubin_for_another_architecture_is_refused)
{
    char cubin[64] = {0x7f, 'E', 'L', 'F', [8] = 7, [18] = (char)190, [48] = 80};
    KC_BUFFER(artifact);
    kc_put(&artifact, KC_TAG_PART, KC_SPAN_OF(cubin));
    struct kc_spec spec = {.kind = KC_SPEC_NVRTC, .arch = kc_arch_of(80)};
    assert_ok(kc_spec_check_artifact(&spec, kc_buffer_span(&artifact)));
    spec.arch = kc_arch_of(90);
    assert_fails(kc_spec_check_artifact(&spec, kc_buffer_span(&artifact)), KC_ETOOLCHAIN,
                 "sm_80 when asked for sm_90");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_whole_or_refused),
        cmocka_unit_test(a_field_that_is_not_understood_refuses_it),
        cmocka_unit_test(text_cannot_hide_behind_a_nul),
        cmocka_unit_test(each_limit_is_exact),
        cmocka_unit_test(a_cubin_for_another_architecture_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
