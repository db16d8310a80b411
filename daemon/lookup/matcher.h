/* Comparing the client's files with a trace, probe by probe. */
#pragma once

#include "daemon/lookup/numbering.h"
#include "daemon/lookup/query.h"

/* Zeroed is the start of a trace. */
struct kc_matcher {
    size_t cursor; /* how much of the trace has matched */
    struct kc_numbering numbering;

    /* For a client that lacks a compiler. */
    bool is_exact;                   /* so did the builder, which built nonetheless */
    struct kc_buffer system_folders; /* PATH fields */

    struct kc_probe probe; /* the first that differs */
    uint32_t found_state;  /* of what is there instead */
};

/* Zeroes it. */
void kc_matcher_deinit(struct kc_matcher *matcher);

/*
 * A step: DONE if the trace matches as far as it goes, and MISS if a file differs. Unless
 * `reveal_all`, the client is shown a probe only once it has proved all that come before. With
 * it, one that lacks a compiler may also lack files in the system folders that the trace lists.
 */
int kc_matcher_step(struct kc_matcher *matcher, struct kc_query *query, struct kc_span trace,
                    bool reveal_all);
