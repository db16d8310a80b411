/*
 * One LOOKUP or PUBLISH, from its message to its answer. It is a state machine, whose table
 * in lookup.c joins the steps in the other files of this folder.
 */
#pragma once

#include "daemon/lookup/services.h"
#include "daemon/users/peer.h"

struct kc_lookup;

/* The lookup has sent its last message, after an error ERROR or RETRY, and is to be freed. */
typedef void kc_lookup_ended_fn(void *context, int rc);

/* A PUBLISH takes over the lease of `leased`, which may be NULL. Go on with kc_lookup_resume(). */
int kc_lookup_new(struct kc_lookup **out, struct kc_services *services, const struct kc_peer *peer,
                  enum kc_message_type type, struct kc_blob *message, struct kc_lookup *leased,
                  kc_lookup_ended_fn *ended, void *context);

/* Whoever waited for its build takes over. Takes NULL. */
void kc_lookup_free(struct kc_lookup *lookup);

/* Each of these may end the lookup. */
void kc_lookup_resume(struct kc_lookup *lookup);
int kc_lookup_receive(struct kc_lookup *lookup, enum kc_message_type type, struct kc_blob *body);
void kc_lookup_receive_heartbeat(struct kc_lookup *lookup, struct kc_blob *body);
void kc_lookup_tick(struct kc_lookup *lookup);

/* Whether it waits for a message from the client. */
bool kc_lookup_awaits_client(const struct kc_lookup *lookup);

bool kc_lookup_holds_lease(const struct kc_lookup *lookup);

/* Whether it holds a lease or waits for one, which can take hours and outlasts the daemon. */
bool kc_lookup_depends_on_lease(const struct kc_lookup *lookup);

/* Ends speculative lookups, while they have a slot or memory that an interactive one waits for. */
void kc_lookups_preempt(struct kc_services *services);

struct kc_activity {
    uid_t uid;
    pid_t pid;
    const char *name;
    const char *status;
    uint64_t elapsed_ms;
    uint64_t id;
    uint64_t memory_bytes; /* that it has reserved or waits for, or 0 */
};

void kc_lookups_each(struct kc_services *services,
                     void (*visit)(void *, const struct kc_activity *), void *context);

/*
 * Ends the chosen lookups with KC_EABORTED, and gives their count. A build ends with its lookup,
 * and so do the same user's waiters. Another user's waiter builds for itself.
 */
size_t kc_lookups_cancel(struct kc_services *services, uid_t canceler,
                         bool (*is_chosen)(void *, const struct kc_activity *), void *context);
