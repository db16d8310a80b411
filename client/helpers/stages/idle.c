#include "client/helpers/stages/idle.h"

#include "common/base/clock.h"
#include "common/fs/resources.h"

/*
 * Idle time beyond half a core earns credit. One idle core takes 150 ms to earn this much, which is
 * longer than make leaves one idle between two commands. A dozen earn it in one tick.
 */
#define NEEDED_CREDIT_MS 75
#define STALE_MS (UINT64_C(5) * KC_IDLE_TICK_MS)

bool kc_idle_take_core(struct kc_idle *idle)
{
    uint64_t now_ms = kc_now_ms(), elapsed_ms = now_ms - idle->sampled_ms;
    if (elapsed_ms < KC_IDLE_TICK_MS)
        return false;
    uint64_t idle_ms = kc_resources_idle_ms();
    int64_t credit_ms =
        idle->credit_ms + (int64_t)(idle_ms - idle->idle_ms) - (int64_t)elapsed_ms / 2;
    if (credit_ms < 0 || elapsed_ms > STALE_MS)
        credit_ms = 0;
    bool is_idle = credit_ms >= NEEDED_CREDIT_MS;
    *idle = (struct kc_idle){now_ms, idle_ms, is_idle ? 0 : credit_ms};
    return is_idle;
}
