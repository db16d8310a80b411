/* How long a caller waits, and what it is told meanwhile. */
#pragma once

#include "client/lib/core/request.h"

#define KC_TICK_MS 100

struct kc_deadline {
    const struct kc_request *request; /* NULL to wait without a timeout of the caller's */
    uint64_t started_ms;
    uint64_t told_ms;
    char status[64];
};

void kc_deadline_init(struct kc_deadline *deadline, const struct kc_request *request);

/* Call it at least every tick. KC_ETIMEOUT or KC_ECANCELED end the wait. */
int kc_deadline_check(struct kc_deadline *deadline);

void kc_deadline_set_status(struct kc_deadline *deadline, const char *status);
