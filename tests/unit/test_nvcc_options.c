#include "client/lib/nvrtc/nvcc_option_table.h"
#include "client/lib/nvrtc/nvcc_options.h"
#include "common/cuda/allowed_options.h"
#include "tests/unit/helpers/unit.h"

#define TRANSLATION(name) KC_CLEANUP(kc_translation_deinit) struct kc_translation name = {0}
#define DEFAULTS "--std=c++17|--device-int128"

/* Words are parted by "|" here, since they may hold spaces and commas. */
static int translate(struct kc_translation *out, const char *line)
{
    KC_BUFFER(words);
    for (size_t size; *line; line += size + (line[size] == '|')) {
        size = strcspn(line, "|");
        kc_put(&words, KC_TAG_OPTION, KC_SPAN(line, size));
    }
    return kc_options_translate(out, kc_buffer_span(&words));
}

static void assert_words(const struct kc_buffer *options, const char *expected)
{
    KC_BUFFER(line);
    KC_FIELDS_EACH (option, kc_buffer_span(options), KC_TAG_OPTION)
        kc_buffer_printf(&line, "%s%s", line.size ? "|" : "", option.data);
    assert_string_equal(kc_buffer_text(&line), expected);
}

static void assert_for_nvrtc(const char *line, const char *expected)
{
    TRANSLATION(translation);
    assert_int_equal(translate(&translation, line), 0);
    assert_words(&translation.nvrtc, expected);
}

static void assert_refused(const char *line, const char *named)
{
    TRANSLATION(translation);
    assert_int_equal(translate(&translation, line), KC_EINVAL);
    assert_non_null(strstr(kc_error_message(), named));
}

KC_TEST(every_spelling_gives_the_same_option)
{
    static const char *const spellings[] = {"-DN=4",
                                            "-D|N=4",
                                            "-D N=4",
                                            "-D=N=4",
                                            "--define-macro|N=4",
                                            "--define-macro=N=4",
                                            "-Xcompiler|-DN=4",
                                            "-Xcompiler=-Wall,-D,N=4"};
    for (size_t i = 0; i < KC_COUNT(spellings); i++)
        assert_for_nvrtc(spellings[i], "--define-macro=N=4|" DEFAULTS);
    assert_for_nvrtc(
        "-maxrregcount|32|-rdc|true|-lineinfo",
        "--maxrregcount=32|--relocatable-device-code=true|--generate-line-info|" DEFAULTS);
}

KC_TEST(macros_keep_their_order)
{
    assert_for_nvrtc("-DA|-UA|-DA",
                     "--define-macro=A|--undefine-macro=A|--define-macro=A|" DEFAULTS);
}

KC_TEST(a_comma_parts_macros_but_not_their_values)
{
    assert_for_nvrtc("-DA=1,B", "--define-macro=A=1|--define-macro=B|" DEFAULTS);
    assert_for_nvrtc("-DA=x\\,y", "--define-macro=A=x,y|" DEFAULTS);
    assert_for_nvrtc("-DL=1,2", "--define-macro=L=1,2|" DEFAULTS);
    assert_for_nvrtc("-DT=pair<a,b>", "--define-macro=T=pair<a,b>|" DEFAULTS);
    assert_for_nvrtc("-DF(a,b)=a", "--define-macro=F(a,b)=a|" DEFAULTS);
}

KC_TEST(host_options_that_could_change_a_kernel_are_not_dropped)
{
    assert_refused("-Xcompiler|-Wall,-imacros,tuning.h", "'-imacros'");
    assert_refused("-Xcompiler=-iquoteinclude", "'-iquoteinclude'");
    assert_refused("-Xcompiler|-idirafter include", "'-idirafter'");
    assert_refused("-Xcompiler|@flags", "'@flags'");
}

KC_TEST(system_folders_come_last)
{
    assert_for_nvrtc("-isystem|s|-Ia,b c",
                     "--include-path=a|--include-path=b c|--include-path=s|" DEFAULTS);
}

KC_TEST(the_last_of_a_setting_wins)
{
    assert_for_nvrtc("-std=c++14|--use_fast_math|--std|c++20|-use_fast_math",
                     "--std=c++20|--use_fast_math|--device-int128");
}

KC_TEST(ptxas_gets_one_word_at_a_time)
{
    assert_for_nvrtc("-Xptxas|-O1,-v|--ptxas-options=-dlcm=cg -w",
                     "--ptxas-options=-O1|--ptxas-options=-v|--ptxas-options=-dlcm=cg|"
                     "--ptxas-options=-w|" DEFAULTS);
}

KC_TEST(what_concerns_the_host_reaches_nvcc_at_most)
{
    TRANSLATION(translation);
    assert_int_equal(translate(&translation,
                               "-O3|-g|-m64|-lcublas|-L|/lib|-t|4|-x|cu|-ccbin|g++|"
                               "-Xcompiler|-fPIC,-march=native,-o,x|--extended-lambda"),
                     0);
    assert_words(&translation.nvrtc, DEFAULTS);
    assert_words(&translation.nvcc, "--compiler-bindir=g++|--compiler-options=-fPIC|"
                                    "--extended-lambda|--std=c++17");
    assert_null(translation.needs_nvcc);
    assert_for_nvrtc("-Wall|-forward-unknown-to-host-compiler|-fPIC", DEFAULTS);
}

KC_TEST(a_host_option_that_changes_types_needs_nvcc)
{
    TRANSLATION(translation);
    assert_int_equal(translate(&translation, "-Xcompiler|-funsigned-char"), 0);
    assert_string_equal(translation.needs_nvcc, "-funsigned-char");
}

KC_TEST(options_name_one_architecture)
{
    static const char *const lines[][2] = {
        {"-arch|sm_80|-arch=sm_86", "sm_86"},
        {"-gencode|arch=compute_90,code=sm_90", "sm_90"},
        {"-gencode=arch=compute_90a,code=\"sm_90a,compute_90\"", "sm_90a"},
        {"--generate-code=arch=compute_75,code=[compute_75,sm_75]", "sm_75"},
        {"-arch=native", ""}};
    for (size_t i = 0; i < KC_COUNT(lines); i++) {
        TRANSLATION(translation);
        assert_int_equal(translate(&translation, lines[i][0]), 0);
        assert_string_equal(translation.arch.name, lines[i][1]);
    }
    assert_refused("-gencode=arch=compute_80,code=sm_80|-gencode=arch=compute_90,code=sm_90",
                   "sm_90 beside sm_80");
    assert_refused("-arch=all", "-arch=all");
}

KC_TEST(unknown_options_are_for_nvcc_alone)
{
    TRANSLATION(translation);
    assert_int_equal(
        translate(&translation, "--new-flag|-DA|--new|7|-Xcicc|-O3|-target-dir|d|--newer=1|-t4"),
        0);
    assert_words(&translation.nvrtc, "--define-macro=A|" DEFAULTS);
    assert_words(&translation.nvcc, "--new-flag|--define-macro=A|--new=7|-Xcicc=-O3|-target-dir=d|"
                                    "--newer=1|--std=c++17");
    assert_non_null(translation.needs_nvcc);
}

KC_TEST(the_rest_is_refused_by_name)
{
    assert_refused("other.cu", "other.cu");
    assert_refused("-o|x", "'-o' is refused");
    assert_refused("--pch", "old code");
    assert_refused("-I", "'-I' needs a value");
    assert_refused("-G=1", "takes no value");
}

KC_TEST(the_daemon_allows_all_that_is_meant_for_nvrtc)
{
    for (const struct kc_option *option = kc_option_table; option->name; option++) {
        KC_BUFFER(line);
        TRANSLATION(translation);
        kc_buffer_printf(&line, "--%s%s", option->name, option->form == KC_FLAG ? "" : "=90");
        int rc = translate(&translation, line.data);
        assert_int_equal(rc, option->meaning == KC_REFUSED ? KC_EINVAL : 0);
        KC_FIELDS_EACH (word, kc_buffer_span(&translation.nvrtc), KC_TAG_OPTION)
            if (kc_option_check(word.data) < 0)
                fail_msg("%s", kc_error_message());
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_gives_the_same_option),
        cmocka_unit_test(macros_keep_their_order),
        cmocka_unit_test(a_comma_parts_macros_but_not_their_values),
        cmocka_unit_test(host_options_that_could_change_a_kernel_are_not_dropped),
        cmocka_unit_test(system_folders_come_last),
        cmocka_unit_test(the_last_of_a_setting_wins),
        cmocka_unit_test(ptxas_gets_one_word_at_a_time),
        cmocka_unit_test(what_concerns_the_host_reaches_nvcc_at_most),
        cmocka_unit_test(a_host_option_that_changes_types_needs_nvcc),
        cmocka_unit_test(options_name_one_architecture),
        cmocka_unit_test(unknown_options_are_for_nvcc_alone),
        cmocka_unit_test(the_rest_is_refused_by_name),
        cmocka_unit_test(the_daemon_allows_all_that_is_meant_for_nvrtc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
