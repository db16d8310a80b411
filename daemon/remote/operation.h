/* One trip of an inquiry to the tier. */
#pragma once

#include "daemon/remote/objects.h"
#include "daemon/remote/tier.h"

enum kc_visit_purpose {
    KC_VISIT_LOOK,  /* for cards that are not in `seen` */
    KC_VISIT_CLAIM, /* likewise, and if there are none, try for the lease */
    KC_VISIT_POLL,  /* try for the lease, and look only if it has changed hands */
    KC_VISIT_RENEW,
    KC_VISIT_RELEASE,
};

struct kc_visit;

/* On the loop. After an error, only `purpose` may be read. */
typedef void kc_visit_fn(struct kc_visit *visit, void *context, int rc);

struct kc_visit {
    enum kc_visit_purpose purpose;
    struct kc_digest request;
    uid_t uid;
    int64_t owner;
    struct kc_digest token;
    struct kc_buffer seen; /* an array of card names, which grows past `seen_before` */
    size_t seen_before;

    struct kc_list found; /* entries with a card and no artifact, the least promising first */
    size_t found_bytes;
    struct kc_digest holder; /* of the lease, as last seen */

    struct kc_task task;
    kc_visit_fn *done;
    void *context;
};

/* For the caller to fill in and start. NULL when out of memory. */
struct kc_visit *kc_visit_new(void);

/* Takes the visit over. */
void kc_visit_start(struct kc_visit *visit, struct kc_tier *tier, kc_visit_fn *done, void *context);
