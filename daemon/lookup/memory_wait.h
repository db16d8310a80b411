/*
 * The wait for memory, before a compiler command gets its lease. The client does all the measuring,
 * since the daemon may see neither its processes nor its cgroup.
 */
#pragma once

#include "daemon/lookup/query.h"
#include "daemon/users/admission.h"

/* Zeroed has not begun. */
struct kc_memory_wait {
    bool asked, answered;
    bool exempt;             /* it is inside another build, or cannot be measured */
    bool complete;           /* its command has succeeded, so the peak is all that it needs */
    struct kc_memory memory; /* as last reported */
    struct peak_job *reading;
    struct kc_reservation reservation;
    uint64_t asked_ms, queued_ms;
};

/* A step: DONE once the memory is reserved, or if the lookup asks for none. */
int kc_memory_wait_step(struct kc_memory_wait *wait, struct kc_query *query);

/* Takes a HEARTBEAT's fields. True if the step is to run again. */
bool kc_memory_wait_report(struct kc_memory_wait *wait, struct kc_span fields);

/* Gives the memory back, has the store remember the peak, and leaves it zeroed. */
void kc_memory_wait_end(struct kc_memory_wait *wait, const struct kc_query *query);

static inline bool kc_memory_wait_awaits_client(const struct kc_memory_wait *wait)
{
    return wait->asked && !wait->answered;
}
