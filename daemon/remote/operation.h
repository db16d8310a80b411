/* One operation of a remote lookup on the backend. */
#pragma once

#include "daemon/remote/objects.h"
#include "daemon/remote/tier.h"

enum kc_operation_kind {
    KC_OPERATION_FIND,  /* for headers that are not in `seen` */
    KC_OPERATION_CLAIM, /* likewise, and if there are none, try for the lease */
    KC_OPERATION_POLL,  /* try for the lease, and look only if it has changed hands */
    KC_OPERATION_RENEW,
    KC_OPERATION_RELEASE,
};

struct kc_operation;

/* On the loop. After an error, only `kind` may be read. */
typedef void kc_operation_fn(struct kc_operation *operation, void *context, int rc);

struct kc_operation {
    enum kc_operation_kind kind;
    bool background; /* no program waits for it */
    struct kc_digest request;
    uid_t uid;
    int64_t owner;
    struct kc_digest token;
    struct kc_buffer seen; /* an array of header names, which grows past `seen_before` */
    size_t seen_before;

    struct kc_list found; /* entries with a header and no artifact, the least promising first */
    size_t found_count, found_bytes;
    struct kc_digest lessee; /* of the lease, as last seen */

    struct kc_remote_work work;
    kc_operation_fn *done;
    void *context;
};

/* For the caller to fill in and start. NULL when out of memory. */
struct kc_operation *kc_operation_new(void);

/* Takes the operation over. */
void kc_operation_start(struct kc_operation *operation, struct kc_tier *tier, kc_operation_fn *done,
                        void *context);
