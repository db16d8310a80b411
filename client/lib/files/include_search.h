/* The client's part in a search (common/wire/prefetch.h). */
#pragma once

#include "client/lib/files/folders.h"
#include "common/fs/stamp.h"

/* Zeroed has reached no path. */
struct kc_include_search {
    uint32_t reached; /* so many paths are answered: all as absent, but for the last */

    /* What is at that one. */
    const char *fixed_path;
    struct kc_buffer real_path;
    struct kc_stamp stamp;
    struct kc_buffer text;
};

/*
 * Goes through PATH fields to the first that exists. The compiler may never ask for them, so this
 * cannot fail: it stops short of a file that is large or gives an error.
 */
void kc_include_search_run(struct kc_include_search *out, const struct kc_folders *folders,
                           struct kc_span paths);
void kc_include_search_deinit(struct kc_include_search *search);
