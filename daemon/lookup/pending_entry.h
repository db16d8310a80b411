/* The entry that a lookup builds. Other lookups follow its trace as it grows. */
#pragma once

#include "daemon/lookup/numbering.h"
#include "daemon/lookup/query.h"

struct kc_pending_entry {
    struct kc_family *family;
    struct kc_entry *entry;
    struct kc_numbering numbering;
    size_t probes;
    uint64_t started_ms; /* from which the cost of a failure counts */
};

int kc_pending_entry_init(struct kc_pending_entry *pending, const struct kc_query *query,
                          int64_t owner, int64_t publisher);

/* Abandons an entry that has not ended, so that one of those who wait for it takes over. */
void kc_pending_entry_deinit(struct kc_pending_entry *pending);

/* Appends a probe to the trace. */
int kc_pending_entry_add(struct kc_pending_entry *pending, const struct kc_file_info *info,
                         struct kc_finding *out);

/* Each ends the entry, and gives a step's result. The artifact lies within `message`. */
int kc_pending_entry_finish(struct kc_pending_entry *pending, const struct kc_query *query,
                            struct kc_blob *message, struct kc_span artifact, uint64_t cost_ms);
int kc_pending_entry_fail(struct kc_pending_entry *pending, const struct kc_query *query, int rc);
