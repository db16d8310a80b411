/*
 * The worker's end of common/wire/prefetch.h. Asking for each path as NVRTC comes to it would take
 * a round trip to the client for every include folder and header. At most one question is open.
 */
#pragma once

#include "common/base/list.h"
#include "common/base/map.h"
#include "common/wire/link.h"
#include "daemon/worker/files.h"

/* Zeroed answers nothing. */
struct kc_prefetch {
    struct kc_link *link;
    struct kc_buffer folders; /* FOLDER fields in the order of search, each with a final slash */

    struct kc_map searches; /* by their first path */
    struct kc_list queued, asked;
    uint32_t asked_count;
    size_t path_count, unused_bytes;

    struct kc_search *current; /* the one that NVRTC is going through */
    struct kc_buffer used;
};

/* Starts with a spec's include folders, if it has any. */
void kc_prefetch_init(struct kc_prefetch *prefetch, struct kc_link *link, struct kc_span spec);

/* Plans the searches for the #include lines of the file at `path`. */
void kc_prefetch_scan(struct kc_prefetch *prefetch, const char *path, struct kc_span text);

/* 1 with the answer for a path, or 0 if that takes a READ. */
int kc_prefetch_take(struct kc_prefetch *prefetch, const char *path, struct kc_served_file *out);

/* Call it before sending any other message. */
int kc_prefetch_flush(struct kc_prefetch *prefetch);
