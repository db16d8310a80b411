#include "client/interposer/outage.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "kerncache.h"

/* So that waiting for the daemon takes about a hundredth of the program's time. */
#define PAUSE_PER_WAIT 100
#define SHORTEST_PAUSE_MS KC_SECOND_MS
#define LONGEST_PAUSE_MS (60 * KC_MINUTE_MS)

static _Atomic uint64_t next_attempt_ms;

bool kc_outage_is_on(void)
{
    return kc_now_ms() < next_attempt_ms;
}

void kc_outage_begin(uint64_t started_ms)
{
    uint64_t now_ms = kc_now_ms(), pause_ms = (now_ms - started_ms) * PAUSE_PER_WAIT;
    pause_ms = KC_MIN(KC_MAX(pause_ms, SHORTEST_PAUSE_MS), LONGEST_PAUSE_MS);
    if (atomic_exchange(&next_attempt_ms, now_ms + pause_ms) != 0)
        return;
    const char *reason = kc_error_message();
    dprintf(STDERR_FILENO, "kerncache: NVRTC runs uncached: %.*s\n", (int)strcspn(reason, "\n"),
            reason);
}
