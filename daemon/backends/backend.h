/*
 * What the tier needs of a server, a folder or a bucket: objects that do not change, indexes that
 * list some of them, and a lease on each index. It sees only opaque names and encrypted bytes, and
 * is not trusted. Every call blocks.
 *
 * Calls fail with KC_EUNREACHABLE if the backend is of no use for now, and with KC_EIO if it
 * refused this call alone, as a full one does.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/clock.h"
#include "daemon/backends/endpoint.h"

#define KC_MAX_OBJECT_BYTES ((size_t)32 << 20)
#define KC_MAX_INDEX 1024 /* the most names that an index lists */

/* A use within this time of the last is not recorded, so that a job's thousand nodes only read. */
#define KC_USE_RESOLUTION_MS KC_MINUTE_MS

/* One work item's use of a backend. */
struct kc_session {
    const struct kc_backend *backend;
    const struct kc_endpoint *endpoint;
    bool uses_second_key; /* which is only read from */
    bool bulky;           /* as is all the work of its thread */
    void *connection;     /* the backend's own; it starts as NULL, and stays with the thread */
    atomic_uint_least64_t alive_ms; /* when the backend last answered */
    atomic_bool abandoned;          /* nobody waits for the present work any more */
};

static inline void kc_session_mark_alive(struct kc_session *session)
{
    session->alive_ms = kc_now_ms();
}

/* For a thread that is about to compute: no timeout runs until it is next marked alive. */
static inline void kc_session_suspend_timeout(struct kc_session *session)
{
    session->alive_ms = kc_now_ms() + KC_HOUR_MS;
}

/* Whether an object that was last used then should be kept again. */
bool kc_session_is_use_due(const struct kc_session *session, uint64_t used_ms, uint64_t now_ms);

/* Whether a sweep that has come to an object of that last use, with so many bytes left, evicts it.
 */
bool kc_session_evicts(const struct kc_session *session, uint64_t bytes, uint64_t used_ms,
                       uint64_t now_ms);

struct kc_location {
    const struct kc_digest *index; /* NULL for an object that is in none */
    struct kc_digest name;
};

struct kc_listed {
    struct kc_digest name;
    uint64_t used_ms;
};

/* Sorts what was found, and appends as much of it as an index lists. */
int kc_listed_append_latest(struct kc_buffer *out, struct kc_buffer *found);

struct kc_tier_usage {
    uint64_t objects;
    uint64_t bytes;
};

struct kc_backend {
    unsigned most_at_once;     /* work items in each pool; 0 for as many as the dispatcher runs */
    unsigned quickest_poll_ms; /* for a lease, if it needs slower polls than others */

    /* Takes what follows the scheme of cluster.url. */
    int (*parse_address)(struct kc_address *address, const char *rest);

    /* Whether it answers, if only to refuse. */
    int (*ping)(struct kc_session *session);

    /* Readers get the whole of the old object or the whole of the new one. */
    int (*put)(struct kc_session *session, struct kc_location location, struct kc_span bytes);

    /* These two fail with KC_ENOENT. An object that is kept counts as used `pin_ms` from now. */
    int (*get)(struct kc_session *session, struct kc_location location, struct kc_buffer *out);
    int (*keep)(struct kc_session *session, struct kc_location location, uint64_t pin_ms);

    /* In place of KC_USE_RESOLUTION_MS, unless it is NULL. It does not block. */
    uint64_t (*use_resolution_ms)(const struct kc_session *session);

    /* Has an object that is pinned count as used now. It may fail with KC_ENOENT. */
    int (*unpin)(struct kc_session *session, struct kc_location location);

    int (*drop)(struct kc_session *session, struct kc_location location);

    /* Appends an array of struct kc_listed, the most recently used first. */
    int (*list)(struct kc_session *session, const struct kc_digest *index, struct kc_buffer *out);

    /* Takes or renews the lease unless another token has it. Gives the lessee; zero if unknown. */
    int (*lease)(struct kc_session *session, const struct kc_digest *index,
                 const struct kc_digest *token, struct kc_digest *lessee);
    int (*release)(struct kc_session *session, const struct kc_digest *index,
                   const struct kc_digest *token);

    /* Evicts down to cluster.max_size. NULL for a backend that does so by itself. */
    int (*sweep)(struct kc_session *session);

    /* Adds up the objects of all keys. `purging` also removes them and their indexes. */
    int (*measure)(struct kc_session *session, bool purging, struct kc_tier_usage *usage);

    /* Frees a session's connection. NULL for a backend that makes none. */
    void (*disconnect)(void *connection);
};
