#include "daemon/remote/miss_streak.h"
#include "tests/unit/helpers/unit.h"

static uint64_t now_ms = 1000000;

static void answer(struct kc_miss_streak *streak, bool is_miss, uint64_t delay_ms)
{
    now_ms += 500;
    kc_miss_streak_add(streak, is_miss, now_ms - delay_ms, now_ms);
}

static unsigned misses_until_long(struct kc_miss_streak *streak, uint64_t delay_ms)
{
    unsigned count = 0;
    for (; count < 100 && !kc_miss_streak_is_long(streak, now_ms); count++)
        answer(streak, true, delay_ms);
    return count;
}

KC_TEST(a_tier_that_is_near_is_always_waited_for)
{
    assert_int_equal(misses_until_long(&(struct kc_miss_streak){0}, 5), 100);
}

KC_TEST(one_miss_that_takes_as_long_as_a_build_is_enough)
{
    assert_int_equal(misses_until_long(&(struct kc_miss_streak){0}, 400), 1);
}

KC_TEST(each_wrong_guess_doubles_the_misses_until_a_pause)
{
    struct kc_miss_streak streak = {0};
    for (unsigned misses = 2; misses <= 16; misses *= 2) {
        assert_int_equal(misses_until_long(&streak, 80), misses);
        answer(&streak, false, 40);
        answer(&streak, false, 40);
    }
    assert_int_equal(misses_until_long(&streak, 80), 32);
    now_ms += 60000;
    assert_int_equal(misses_until_long(&streak, 80), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tier_that_is_near_is_always_waited_for),
        cmocka_unit_test(one_miss_that_takes_as_long_as_a_build_is_enough),
        cmocka_unit_test(each_wrong_guess_doubles_the_misses_until_a_pause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
