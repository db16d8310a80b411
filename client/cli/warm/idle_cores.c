#include "client/cli/warm/idle_cores.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/fs/resources.h"

#define SAMPLE_MS 50 /* /proc/stat counts in steps of 10 ms */

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint64_t idle, sampled_ms; /* what the last sample found, less what has been taken since */
static _Atomic uint64_t taken;

static void sample(void)
{
    uint64_t started_ms = kc_now_ms(), before_ms = kc_resources_idle_ms();
    poll(NULL, 0, SAMPLE_MS);
    uint64_t after_ms = KC_MAX(kc_resources_idle_ms(), before_ms);
    uint64_t period_ms = KC_MAX(kc_now_ms() - started_ms, (uint64_t)SAMPLE_MS);

    /* A cgroup's quota does not show in the sample, and nor does a build that has yet to start. */
    uint64_t cores = kc_resources_measure().cores, busy = taken + 1;
    idle = KC_MIN((after_ms - before_ms + period_ms / 2) / period_ms, cores - KC_MIN(busy, cores));
    sampled_ms = kc_now_ms();
}

void kc_idle_core_acquire(void)
{
    pthread_mutex_lock(&mutex);
    while (idle == 0 || kc_now_ms() - sampled_ms > SAMPLE_MS)
        sample();
    idle--;
    taken++;
    pthread_mutex_unlock(&mutex);
}

void kc_idle_core_release(void)
{
    taken--;
}
