/* A build by the caller, from the daemon's LEASE to the caller's PUBLISH. */
#pragma once

#include "client/lib/core/call.h"
#include "client/lib/core/heartbeat.h"

struct kc_lease {
    struct kc_call *call;
    bool owns_call;
    struct kc_trace trace;
    struct kc_buffer artifact;
    uint64_t started_ms;
    uint64_t kills; /* for lack of memory, before it started */
    bool handed_in;
    struct kc_heartbeat heartbeat;
};

/* `terms` are the fields of LEASE. The call must outlive the lease. */
int kc_lease_new(struct kc_lease **out, struct kc_call *call, struct kc_span terms);
KC_DEFINE_CLEANUP(struct kc_lease *, kc_lease_free)

/*
 * As kc_claim(), but no manifest records it, and with `no_build` a miss is KC_ENOENT. The request's
 * `explain`, `background` and `wait` apply.
 */
int kc_lease_claim(const struct kc_request *request, bool no_build, struct kc_result **result,
                   struct kc_lease **lease);

/* For handing in what is already built. The daemon is not asked, and nobody waits for it. */
int kc_lease_new_unclaimed(struct kc_lease **out, const struct kc_request *request);

/* Whether it stands for a hit that is built again. Takes NULL. */
static inline bool kc_lease_rechecks(const struct kc_lease *lease)
{
    return lease && lease->call->recheck.hit.size > 0;
}

/* KC_EABORTED once `kerncache cancel` has ended it or its parent. Call it every tick. Takes NULL.
 */
int kc_lease_check(const struct kc_lease *lease);

/* Whether a failure is to be retried, as the kernel has killed for memory meanwhile. Takes NULL. */
bool kc_lease_lacked_memory(const struct kc_lease *lease);

/* As kc_trace_mark_uncacheable(). `lease` may be NULL. */
int kc_lease_mark_uncacheable(struct kc_lease *lease, int rc);

/* As kc_lease_publish() and kc_lease_fail(), but no path is rewritten and no log is added. */
int kc_lease_hand_in(struct kc_lease *lease, struct kc_result **out);
void kc_lease_hand_in_failure(struct kc_lease *lease, int rc, const char *text);
