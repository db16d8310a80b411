/* Asking the history why a lookup missed: for EXPLAIN, and to record it with each build. */
#pragma once

#include "daemon/lookup/query.h"

struct kc_explanation;

/* The query is woken once there is a reason. NULL when out of memory. */
struct kc_explanation *kc_explanation_ask(struct kc_query *query);
const char *kc_explanation_reason(const struct kc_explanation *explanation); /* NULL until then */
void kc_explanation_free(struct kc_explanation *explanation);                /* takes NULL */

/* Adds the outline of an entry that the user did not build, unless the history has as much. */
void kc_explanation_record_reuse(const struct kc_query *query);

/*
 * Counts a build that has ended, and adds it to the history. `mismatch`, if any, is its reason. If
 * the client wants the reason, it gives what kc_explanation_ask() would, and else NULL.
 */
struct kc_explanation *kc_explanation_record(struct kc_query *query, struct kc_span mismatch,
                                             const struct kc_entry *entry);
