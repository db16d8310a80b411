#include "client/lib/arguments/stage_options.h"
#include "tests/unit/helpers/unit.h"

#include <unistd.h>

static unsigned threads_of(const char *options)
{
    KC_WORDS(argv);
    kc_words_split(&argv, "nvcc -c k.cu", " ");
    kc_words_split(&argv, options, " ");
    struct kc_stage_options found;
    assert_true(kc_stage_options_find(&found, &argv, &(struct kc_words){0}));
    return found.threads;
}

static void threads_are_kept_however_the_architectures_are_named(void **state)
{
    (void)state;
    assert_int_equal(threads_of("-t 4 -arch=sm_80"), 1);
    assert_int_equal(threads_of("-t 4 -arch=all-major"), 4);
    assert_int_equal(threads_of("--threads=8 --gpu-architecture all"), 8);
    assert_int_equal(threads_of("-t4 -arch=compute_80 -code=sm_80,sm_86,compute_80"), 2);
    assert_int_equal(threads_of("-arch=all"), 1);
}

static void zero_threads_are_no_more_than_the_cores(void **state)
{
    (void)state;
    assert_int_equal(threads_of("-t 0 -arch=all"), KC_MIN(sysconf(_SC_NPROCESSORS_ONLN), 12L));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_are_kept_however_the_architectures_are_named),
        cmocka_unit_test(zero_threads_are_no_more_than_the_cores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
