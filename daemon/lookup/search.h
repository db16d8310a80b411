/* Finding the entry whose trace the client's files match, be it stored or still being built. */
#pragma once

#include "daemon/lookup/matcher.h"

/* Zeroed has tried nothing. */
struct kc_search {
    struct kc_entry *entry; /* the candidate, or NULL */
    enum kc_outcome outcome;
    struct kc_matcher matcher;

    struct kc_buffer rejected; /* serials of entries */
    unsigned wasted_waits;     /* for other users' builds */
    struct kc_buffer mismatch; /* how the files differ from those of the user's latest entry */
};

void kc_search_deinit(struct kc_search *search);
void kc_search_drop_candidate(struct kc_search *search);

/* The best entry but `own` that the query may use and the search has not rejected, or NULL. */
struct kc_entry *kc_search_best(const struct kc_search *search, const struct kc_query *query,
                                const struct kc_entry *own);

/* A step: makes that entry the candidate. MISS if there is none. */
int kc_search_pick(struct kc_search *search, struct kc_query *query);

/* A step: DONE once the candidate has matched and is built. MISS rejects it. */
int kc_search_match(struct kc_search *search, struct kc_query *query);
