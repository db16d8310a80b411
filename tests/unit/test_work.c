#include "daemon/base/work.h"
#include "tests/unit/helpers/unit.h"

static int dones, ends;

static int run(struct kc_errand *errand)
{
    (void)errand;
    return kc_fail(KC_EIO, "on another thread");
}

static void done(struct kc_errand *errand, void *owner, int rc)
{
    (void)errand;
    assert_fails(rc, KC_EIO, "on another thread");
    ++*(int *)owner;
}

static void end(struct kc_errand *errand)
{
    (void)errand;
    ends++;
}

KC_TEST(every_errand_ends_and_only_owners_that_stay_hear_of_it)
{
    static const struct kc_errand_type type = {run, done, end};
    struct kc_errand errands[100];
    for (size_t i = 0; i < KC_COUNT(errands); i++)
        kc_errand_start(&errands[i], &type, uv_default_loop(), &dones);
    for (size_t i = 0; i < KC_COUNT(errands); i += 2)
        kc_errand_disown(&errands[i]);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    assert_int_equal(dones, 50);
    assert_int_equal(ends, 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_errand_ends_and_only_owners_that_stay_hear_of_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
