#include "client/cli/warm/idle_cores.h"

#include <ctype.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/fs/resources.h"

#define SAMPLE_MS 50 /* /proc/stat counts in steps of 10 ms */

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint64_t idle, sampled_ms; /* what the last sample found, less what has been taken since */
static _Atomic uint64_t taken;

/* Summed over the cores that this process may use. */
static uint64_t read_idle_ms(void)
{
    cpu_set_t allowed;
    FILE *file = sched_getaffinity(0, sizeof(allowed), &allowed) ? NULL : fopen("/proc/stat", "re");
    uint64_t ticks = 0;
    for (char line[512]; file && fgets(line, sizeof(line), file) && !strncmp(line, "cpu", 3);) {
        enum {
            CORE,
            IDLE = 4,
            WAITING_FOR_DISK,
            COUNT
        };
        uint64_t numbers[COUNT];
        char *at = line + 3;
        for (size_t i = 0; i < COUNT; i++)
            numbers[i] = strtoull(at, &at, 10);
        if (isdigit((unsigned char)line[3]) && CPU_ISSET(numbers[CORE], &allowed))
            ticks += numbers[IDLE] + numbers[WAITING_FOR_DISK];
    }
    if (file)
        fclose(file);
    return ticks * KC_SECOND_MS / (uint64_t)sysconf(_SC_CLK_TCK);
}

static void sample(void)
{
    uint64_t started_ms = kc_now_ms(), before_ms = read_idle_ms();
    poll(NULL, 0, SAMPLE_MS);
    uint64_t after_ms = KC_MAX(read_idle_ms(), before_ms);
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
