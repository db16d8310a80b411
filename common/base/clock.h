#pragma once

#include <pthread.h>
#include <stdint.h>
#include <time.h>

#define KC_SECOND_MS UINT64_C(1000)
#define KC_MINUTE_MS (60 * KC_SECOND_MS)
#define KC_HOUR_MS (60 * KC_MINUTE_MS)

static inline uint64_t kc_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline uint64_t kc_clock_ms(clockid_t clock)
{
    return kc_clock_ns(clock) / 1000000;
}

/* For deadlines. */
static inline uint64_t kc_now_ms(void)
{
    return kc_clock_ms(CLOCK_MONOTONIC);
}

/* For what is stored or shown: since 1970. */
static inline uint64_t kc_wall_ms(void)
{
    return kc_clock_ms(CLOCK_REALTIME);
}

static inline struct timespec kc_timespec_of_ms(uint64_t ms)
{
    return (struct timespec){(time_t)(ms / 1000), (long)(ms % 1000) * 1000000};
}

/* A timed wait for this condition ends at a time of kc_now_ms(). */
static inline void kc_condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
}
