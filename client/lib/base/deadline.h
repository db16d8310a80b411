/* The caller's timeout, and its callback that hears what a wait is for. */
#pragma once

#include "kerncache.h"

#define KC_TICK_MS 100
#define KC_STATUS_CONNECTING "waiting for the daemon"

struct kc_wait_options {
    uint64_t timeout_ms; /* 0 for none */
    kc_wait_fn *on_wait; /* or NULL */
    void *context;
};

struct kc_deadline {
    const struct kc_wait_options *options; /* NULL for neither a timeout nor a callback */
    uint64_t started_ms;
    uint64_t reported_ms; /* when on_wait was last called */
    char status[64];
};

void kc_deadline_init(struct kc_deadline *deadline, const struct kc_wait_options *options);

/* Call it at least every tick. KC_ETIMEOUT or KC_ECANCELED end the wait. */
int kc_deadline_check(struct kc_deadline *deadline);

void kc_deadline_set_status(struct kc_deadline *deadline, const char *status);

/* A callback for a process of one short request, which cannot afford to wait for a restart. */
int kc_deadline_refuse_dead_socket(void *context, const char *status, uint64_t waited_ms);
