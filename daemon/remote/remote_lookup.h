/*
 * What a node does about a request that none of its entries serves. It brings the tier's entries
 * into the family; if there are none that are new it takes the cluster's lease, or waits for the
 * node that has it. The ranks of a job share one inquiry, and the lease lasts while they build.
 */
#pragma once

#include "daemon/remote/tier.h"

struct kc_inquiry;

struct kc_question {
    struct kc_family *family;
    uid_t uid;
    int64_t owner; /* of the entry that would be built */
    bool passive;  /* nothing would be, so it neither takes the lease nor waits */
};

/*
 * True if the caller is to wait on the family, try the entries that are new, and ask again; false
 * if it is to build. `*inquiry` starts as NULL, and is the caller's to leave.
 */
bool kc_tier_consult(struct kc_tier *tier, struct kc_inquiry **inquiry,
                     const struct kc_question *question);

/* The inquiry under which an entry was built, or NULL. It is the caller's to leave. */
struct kc_inquiry *kc_inquiry_join(struct kc_tier *tier, const struct kc_label *label);

void kc_inquiry_leave(struct kc_inquiry *inquiry); /* takes NULL */

/* Whether another node is building. Takes NULL. */
bool kc_inquiry_is_waiting(const struct kc_inquiry *inquiry);

/* For a tier whose crew has closed. */
void kc_inquiries_end(struct kc_tier *tier);
