/*
 * What a node does about a request that none of its entries serves. It brings the tier's entries
 * into the family; if there are none that are new it takes the cluster's lease, or waits for the
 * node that has it. The ranks of a job share one remote lookup, and the lease lasts while they
 * build.
 */
#pragma once

#include "daemon/remote/tier.h"

struct kc_remote_lookup;

struct kc_remote_question {
    struct kc_family *family;
    uid_t uid;
    int64_t owner;   /* of the entry that would be built */
    bool passive;    /* nothing would be, so it neither takes the lease nor waits */
    bool background; /* no program waits for it */
};

/*
 * True if the caller is to wait on the family, try the entries that are new, and ask again; false
 * if it is to build. `*lookup` starts as NULL, and is the caller's to leave.
 */
bool kc_remote_lookup_ask(struct kc_tier *tier, struct kc_remote_lookup **lookup,
                          const struct kc_remote_question *question);

/* The remote lookup under which an entry was built, or NULL. It is the caller's to leave. */
struct kc_remote_lookup *kc_remote_lookup_join(struct kc_tier *tier, const struct kc_label *label);

void kc_remote_lookup_leave(struct kc_remote_lookup *lookup); /* takes NULL */

/* Whether another node is building. Takes NULL. */
bool kc_remote_lookup_is_waiting(const struct kc_remote_lookup *lookup);

/* For a tier whose dispatcher has closed. */
void kc_remote_lookups_end(struct kc_tier *tier);
