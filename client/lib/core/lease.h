/* A build by the caller, from the daemon's LEASE to the caller's PUBLISH. */
#pragma once

#include <pthread.h>

#include "client/lib/core/call.h"

struct kc_lease {
    struct kc_call *call;
    bool owns_call;
    struct kc_notes notes;
    struct kc_buffer artifact;
    uint64_t started_ms;
    char
        uncacheable[256]; /* why the trace is incomplete, so that nothing may be cached; or empty */
    pthread_mutex_t notes_lock; /* guards `notes` and `uncacheable`, which its steps write too */
    bool handed_in;

    /* The heartbeat has a thread, since the caller's is busy with the build. */
    pid_t pid; /* of the process that has the thread, or 0 */
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t stopped;
    bool stopping;
    uint64_t interval_ms;
};

/* `terms` are the fields of LEASE. The call must outlive the lease. */
int kc_lease_new(struct kc_lease **out, struct kc_call *call, struct kc_span terms);
KC_DEFINE_CLEANUP(struct kc_lease *, kc_lease_free)

/* As kc_lease_note(), for a path that the build knows by a fixed name. */
int kc_lease_note_fixed(struct kc_lease *lease, const char *fixed_path, const char *real_path);

/* Notes a path in the request's parent, if it has one. A failure spoils that. */
void kc_lease_note_in_parent(const struct kc_request *request, const char *real_path);

/* If `rc` is an error, it keeps this lease and its parents from being cached. Gives `rc` back. */
int kc_lease_mark_uncacheable(struct kc_lease *lease, int rc);

/* As kc_lease_publish() and kc_lease_fail(), but `artifact` and `text` go in as they are. */
int kc_lease_hand_in(struct kc_lease *lease, struct kc_result **out);
void kc_lease_hand_in_failure(struct kc_lease *lease, int rc, const char *text);
