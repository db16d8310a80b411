/* A way to make an entry: in a worker (worker_build.h) or in the client (lease.h). */
#pragma once

#include "daemon/lookup/pending_entry.h"

struct kc_builder;

struct kc_builder_type {
    /* DONE once the entry has its artifact. MISS if the lookup has to start over. */
    int (*step)(struct kc_builder *builder, struct kc_query *query);

    /* At each tick of the clock, even while the step waits for the client. May be NULL. */
    void (*tick)(struct kc_builder *builder, const struct kc_query *query);

    void (*free)(struct kc_builder *builder);
};

/* Embedded in the state of one way to build. */
struct kc_builder {
    const struct kc_builder_type *type;
    const char *status; /* for the client, and for `kerncache ps` */
    struct kc_pending_entry pending;
};

/* Takes NULL. */
static inline void kc_builder_free(struct kc_builder *builder)
{
    if (!builder)
        return;
    kc_pending_entry_deinit(&builder->pending);
    builder->type->free(builder);
}
