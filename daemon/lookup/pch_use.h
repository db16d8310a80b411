/*
 * Starting a compile from a precompiled header. Its trace is matched like an entry's, and becomes
 * the start of the new one. If anything goes wrong after that, a plain compile gives the result.
 */
#pragma once

#include "daemon/lookup/matcher.h"
#include "daemon/lookup/pending_entry.h"

struct kc_pch_use {
    struct kc_buffer prelude; /* a spec; empty if the source has none */
    struct kc_digest key;
    struct kc_matcher matcher;
    uint64_t serial; /* of the header whose trace is being matched */

    bool in_use;        /* by the present worker */
    size_t unconfirmed; /* after a fallback: how much of the trace is still to be read again */
    struct kc_precompile *precompile; /* which this compile feeds, or NULL */
};

void kc_pch_use_init(struct kc_pch_use *use, const struct kc_query *query);
void kc_pch_use_deinit(struct kc_pch_use *use);

/*
 * A step: DONE with a header that fits the client's files, whose trace the entry then has, or MISS
 * for a plain compile. The header may be gone after this turn of the loop.
 */
int kc_pch_use_choose(struct kc_pch_use *use, struct kc_query *query,
                      struct kc_pending_entry *pending, struct kc_pch_job *out);

/* For a plain compile in place of one that failed. It has to read the same files again. */
void kc_pch_use_fall_back(struct kc_pch_use *use, const struct kc_pending_entry *pending);

/* Whether the trace should have the path of a worker's READ already. */
bool kc_pch_use_covers(const struct kc_pch_use *use, struct kc_span read);

/* Whether it has, and the file is still the same. */
bool kc_pch_use_confirm(struct kc_pch_use *use, struct kc_pending_entry *pending,
                        const struct kc_file_info *info, struct kc_finding *out);
