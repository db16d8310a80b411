/*
 * A worker's searches (common/wire/prefetch.h), and the client's answers. They are kept apart from
 * the files that the lookup knows, since the compiler may never come to them.
 */
#pragma once

#include "common/fs/stamp.h"
#include "common/wire/prefetch.h"
#include "daemon/base/blob.h"
#include "daemon/base/digest.h"
#include "daemon/users/user.h"

struct kc_prefetched_search {
    struct kc_blob *read;     /* the question to the client */
    struct kc_span rest;      /* its fields after the path that was used last */
    uint32_t passed, reached; /* how many paths lie before those, and how many are answered */

    /* What is at the last of these. The others are absent. */
    struct kc_stamp stamp;
    struct kc_digest digest;
    struct kc_buffer file, text;
    bool is_too_large;
};

/* Zeroed is empty. */
struct kc_prefetched {
    struct kc_buffer searches;
    size_t count, answered;
    struct kc_charge charge;
};

/* Zeroes it. */
void kc_prefetched_deinit(struct kc_prefetched *prefetched);

static inline struct kc_prefetched_search *kc_prefetched_at(const struct kc_prefetched *prefetched,
                                                            size_t number)
{
    return (struct kc_prefetched_search *)prefetched->searches.data + number;
}

/* `paths` is the value of a SEARCH field. */
int kc_prefetched_add(struct kc_prefetched *prefetched, struct kc_user *user, struct kc_span paths);

/* Takes the client's CHUNK or FILES for the first search that is not answered. */
int kc_prefetched_receive(struct kc_prefetched *prefetched, struct kc_user *user,
                          enum kc_message_type type, struct kc_span body);

/* The path that a worker has used, and its search. NULL if there is none, or it is out of order. */
struct kc_prefetched_search *kc_prefetched_use(struct kc_prefetched *prefetched,
                                               struct kc_prefetch_use use, struct kc_span *path);
