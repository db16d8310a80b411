/*
 * What the tier needs of a server or a folder: objects that do not change, shelves that list some
 * of them, and a lease on each shelf. It sees only opaque names and sealed bytes, and is not
 * trusted. Every call blocks.
 *
 * Calls fail with KC_EUNREACHABLE if the backend is of no use for now, and with KC_EIO if it
 * refused this call alone, as a full one does.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/clock.h"
#include "daemon/remote/endpoint.h"

#define KC_MAX_OBJECT_BYTES ((size_t)32 << 20)
#define KC_MAX_SHELF 64 /* the most names that a shelf lists */

/* A later use is not noted, so that a job's thousand nodes only read. */
#define KC_USE_RESOLUTION_MS KC_MINUTE_MS

/* One thread's use of a backend. */
struct kc_session {
    const struct kc_site *site;
    BIO *connection;                /* to a server; NULL until it is needed */
    atomic_uint_least64_t alive_ms; /* when the backend last answered */
    atomic_bool abandoned;          /* nobody waits for the present work any more */
};

static inline void kc_session_beat(struct kc_session *session)
{
    session->alive_ms = kc_now_ms();
}

/* Until the next beat the thread computes, so its silence says nothing about the backend. */
static inline void kc_session_rest(struct kc_session *session)
{
    session->alive_ms = kc_now_ms() + KC_HOUR_MS;
}

struct kc_place {
    const struct kc_digest *shelf; /* NULL for an object that is on none */
    struct kc_digest name;
};

struct kc_listed {
    struct kc_digest name;
    uint64_t used_ms;
};

struct kc_backend {
    /* It tries a write, as those can hang while reads go on. A refusal is an answer. */
    int (*ping)(struct kc_session *session);

    /* Readers get the whole of the old object or the whole of the new one. */
    int (*put)(struct kc_session *session, struct kc_place place, struct kc_span bytes);

    /* These two fail with KC_ENOENT. An object that is kept counts as used `pin_ms` from now. */
    int (*get)(struct kc_session *session, struct kc_place place, struct kc_buffer *out);
    int (*keep)(struct kc_session *session, struct kc_place place, uint64_t pin_ms);

    int (*drop)(struct kc_session *session, struct kc_place place);

    /* Appends an array of struct kc_listed, the most recently used first. */
    int (*list)(struct kc_session *session, const struct kc_digest *shelf, struct kc_buffer *out);

    /* Takes or renews the lease unless another token has it. Gives the holder; zero if unknown. */
    int (*lease)(struct kc_session *session, const struct kc_digest *shelf,
                 const struct kc_digest *token, struct kc_digest *holder);
    int (*release)(struct kc_session *session, const struct kc_digest *shelf,
                   const struct kc_digest *token);
};

extern const struct kc_backend kc_folder_backend, kc_valkey_backend;

static inline const struct kc_backend *kc_backend_of(const struct kc_session *session)
{
    return *session->site->address.folder ? &kc_folder_backend : &kc_valkey_backend;
}
