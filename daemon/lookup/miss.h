/* No entry matches. The daemon builds one if it has the compiler, and else the client does. */
#pragma once

#include "daemon/lookup/builder.h"
#include "daemon/lookup/explanation.h"
#include "daemon/lookup/memory_wait.h"
#include "daemon/remote/remote_lookup.h"

/* Zeroed has asked nobody. */
struct kc_miss {
    struct kc_remote_lookup *remote;
    struct kc_explanation *explanation;
    struct kc_memory_wait memory; /* it lasts as long as the lease */
};

void kc_miss_deinit(struct kc_miss *miss, const struct kc_query *query);

/*
 * A step: waits for the cluster tier and for memory, and then starts a builder. A query that is not
 * to build fails with KC_ENOENT and the reason, which is `mismatch` unless that is empty.
 */
int kc_miss_step(struct kc_miss *miss, struct kc_query *query, const char *mismatch,
                 struct kc_builder **out);
