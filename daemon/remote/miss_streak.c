#include "daemon/remote/miss_streak.h"

#include "common/base/clock.h"

#define FIRST_MISSES UINT64_C(2)
#define SLOW_MS 20                   /* a tenth of a short build of Triton's */
#define VERY_SLOW_MS 200             /* such a miss counts twice */
#define PAUSE_MS (10 * KC_SECOND_MS) /* after which it may be another job that asks */

bool kc_miss_streak_is_long(const struct kc_miss_streak *streak, uint64_t now_ms)
{
    return now_ms - streak->latest_ms <= PAUSE_MS && streak->misses >= FIRST_MISSES
                                                                           << streak->wrong_guesses;
}

void kc_miss_streak_add(struct kc_miss_streak *streak, bool is_miss, uint64_t asked_ms,
                        uint64_t now_ms)
{
    if (now_ms - streak->latest_ms > PAUSE_MS)
        *streak = (struct kc_miss_streak){0};
    streak->wrong_guesses += !is_miss && kc_miss_streak_is_long(streak, now_ms);
    uint64_t waited_ms = now_ms - asked_ms;
    unsigned weight = waited_ms >= VERY_SLOW_MS ? 2 : 1;
    streak->misses = is_miss && waited_ms >= SLOW_MS ? streak->misses + weight : 0;
    streak->latest_ms = now_ms;
}
