/* Tells whether one of the cores that this process may run on is idle. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define KC_IDLE_TICK_MS 20

/* Zeroed has seen nothing. */
struct kc_idle {
    uint64_t sampled_ms, idle_ms;
    int64_t credit_ms;
};

/* Ask at every tick. After a yes, which counts that core as taken, it starts to watch anew. */
bool kc_idle_take_core(struct kc_idle *idle);
