#include "daemon/nvrtc/prelude.h"
#include "tests/unit/helpers/unit.h"

/* `expected` is NULL if there should be none. */
static void assert_prelude(const char *source, const char *expected)
{
    KC_BUFFER(fields);
    kc_put_number(&fields, KC_TAG_KIND, KC_SPEC_NVRTC);
    kc_put_text(&fields, KC_TAG_NAME, "/src/secret.cu");
    kc_put_text(&fields, KC_TAG_SOURCE, source);
    kc_put_text(&fields, KC_TAG_ARCH, "sm_90");
    kc_put_text(&fields, KC_TAG_EXPRESSION, "secret<1>");
    struct kc_spec spec;
    assert_ok(kc_spec_parse(&spec, kc_buffer_span(&fields)));

    KC_BUFFER(prelude);
    assert_int_equal(kc_prelude_spec(&prelude, &spec), expected != NULL);
    if (!expected)
        return;
    assert_null(memmem(prelude.data, prelude.size, "secret", strlen("secret")));
    assert_ok(kc_spec_parse(&spec, kc_buffer_span(&prelude)));
    assert_string_equal(spec.source.data, expected);
    assert_non_null(kc_text_after(spec.name, "/src/"));
}

KC_TEST(it_keeps_nothing_but_the_includes)
{
    assert_prelude("\xef\xbb\xbf/* secret\r\n */\r\n\r\n # include<a b.h> // secret\r\n"
                   "#include \"c.h\"\nint secret;\n#include <late.h>\n",
                   "#include <a b.h>\n#include \"c.h\"\n");
}

KC_TEST(it_ends_before_what_is_not_plain)
{
    static const char *const rests[] = {
        "#define A\n",      "#include B\n",        "#include <b> int i;\n",
        "#include <b\n>\n", "// a \\\n",           "/* /* */\n",
        "/* open\n",        "#include_next <b>\n", "#include \"b\\c\"\n",
        "// a ?\?/\n",
    };
    for (size_t i = 0; i < KC_COUNT(rests); i++) {
        KC_BUFFER(source);
        kc_buffer_printf(&source, "#include <a>\n%s#include <c>\n", rests[i]);
        assert_prelude(source.data, "#include <a>\n");
        assert_prelude(strchr(source.data, '\n'), NULL);
    }
    assert_prelude("#include <a>", NULL);
    assert_prelude("", NULL);
}

KC_TEST(it_asks_for_the_integer_types_that_the_source_does)
{
    assert_prelude("#include <a>\nint i;\n#include <cstdint>\n", "#include <a>\n// <stdint.h>\n");
}

KC_TEST(a_pack_pragma_spoils_it_and_a_function_of_that_name_does_not)
{
    static const char *const pragmas[] = {"#pragma pack()", "#pragma pack (N)", "P(pack(push, 1))",
                                          "_Pragma(\"pack(2)\")", "#pragma pack \\\n(1)"};
    for (size_t i = 0; i < KC_COUNT(pragmas); i++)
        assert_true(kc_prelude_is_unsafe_with(kc_span_text(pragmas[i])));
    assert_false(
        kc_prelude_is_unsafe_with(kc_span_text("pack(a, b); pack(f(a)); unpack(1); pack")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_keeps_nothing_but_the_includes),
        cmocka_unit_test(it_ends_before_what_is_not_plain),
        cmocka_unit_test(it_asks_for_the_integer_types_that_the_source_does),
        cmocka_unit_test(a_pack_pragma_spoils_it_and_a_function_of_that_name_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
