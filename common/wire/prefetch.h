/*
 * A worker asks ahead for the headers that its texts name. Each is a search: the paths at which
 * NVRTC would look, in order. They are answered up to the first that exists, and only those that
 * the worker reports as used enter the trace.
 */
#pragma once

#include <stdint.h>

#include "common/base/span.h"
#include "common/wire/protocol.h"

#define KC_MAX_PREFETCHED_BYTES KC_MAX_CHUNK_BYTES /* of one file */
#define KC_MAX_PREFETCHED_PATHS (2 * (size_t)KC_MAX_PROBES)

/* USED is an array of these, in the order in which NVRTC asked. */
struct kc_prefetch_use {
    uint32_t search; /* counted over all of the worker's PREFETCH messages */
    uint32_t path;
};

static inline bool kc_prefetch_next_use(struct kc_span *rest, struct kc_prefetch_use *out)
{
    if (rest->size < sizeof(*out))
        return false;
    memcpy(out, rest->data, sizeof(*out));
    *rest = kc_span_skip(*rest, sizeof(*out));
    return true;
}
