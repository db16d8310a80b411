#include "common/cuda/allowed_options.h"
#include "tests/unit/helpers/unit.h"

KC_TEST(usual_options_pass)
{
    static const char *const options[] = {"-DA=--pch",  "-UA",
                                          "-I/a b",     "--std=c++17",
                                          "-lineinfo",  "--use_fast_math",
                                          "-Xptxas=-v", "--ptxas-options=-O3,--maxrregcount 32"};
    for (size_t i = 0; i < KC_COUNT(options); i++)
        assert_ok(kc_option_check(options[i]));
}

KC_TEST(options_that_touch_files_are_refused_by_name)
{
    assert_fails(kc_option_check("--pch"), KC_EINVAL, "'--pch' is refused, because it reads");
    assert_fails(kc_option_check("--time=t.csv"), KC_EINVAL, "'--time=t.csv' is refused");
    assert_fails(kc_option_check("-Xptxas=-v,--options-file=f"), KC_EINVAL,
                 "'--options-file=f' is refused");
    assert_fails(kc_option_check("-Xptxas -v\t-o f"), KC_EINVAL, "'-o' is refused");
    assert_fails(kc_option_check("-Xptxas=other.ptx"), KC_EINVAL, "'other.ptx' is not known");
}

KC_TEST(the_architecture_cannot_be_overridden)
{
    assert_fails(kc_option_check("-arch=sm_75"), KC_EINVAL, "overrides the architecture");
    assert_fails(kc_option_check("-Xptxas=--gpu-name=sm_75"), KC_EINVAL, "overrides");
}

KC_TEST(unknown_words_are_refused)
{
    static const char *const options[] = {"", "-", "--", "std=c++17", "---w", "--st", "-Xptxas"};
    for (size_t i = 0; i < KC_COUNT(options); i++)
        assert_fails(kc_option_check(options[i]), KC_EINVAL, "is not known");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(usual_options_pass),
        cmocka_unit_test(options_that_touch_files_are_refused_by_name),
        cmocka_unit_test(the_architecture_cannot_be_overridden),
        cmocka_unit_test(unknown_words_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
