/* A trace: every path that a build asked for, in order, with what was there. It is PROBE fields. */
#pragma once

#include "common/fs/stamp.h"
#include "daemon/base/digest.h"

/* Stored as it is, so it has no padding. */
struct kc_finding {
    uint32_t state; /* enum kc_file_state; the rest is zero unless the file is regular */

    /*
     * Files are numbered in the order in which they first appear. Two paths share a number when
     * they lead to one file, which #pragma once tells apart from two files with the same bytes.
     */
    uint32_t number;
    struct kc_digest digest;
};

struct kc_probe {
    struct kc_finding finding;
    struct kc_span path;
};

void kc_trace_append(struct kc_buffer *trace, const struct kc_probe *probe);

/* Takes the first probe off `rest`. Its path is followed by a NUL. */
bool kc_trace_next(struct kc_span *rest, struct kc_probe *out);
