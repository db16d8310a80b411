/*
 * One LOOKUP or PUBLISH, from its message to its answer. It is a state machine with one step for
 * each state; lookup.c has the table, and steps.h says where each step is.
 */
#pragma once

#include "daemon/cache/catalog.h"
#include "daemon/nvrtc/pch_cache.h"
#include "daemon/nvrtc/registry.h"
#include "daemon/remote/remote_lookup.h"
#include "daemon/users/peer.h"
#include "daemon/users/scheduler.h"

/* What all lookups share. */
struct kc_builds {
    uv_loop_t *loop;
    const struct kc_config *config;
    struct kc_catalog *catalog;
    struct kc_registry *registry;
    struct kc_tier *tier; /* NULL if there is none */
    struct kc_scheduler scheduler;
    struct kc_list lookups;
    struct kc_shelf shelf;
    struct kc_precompile *precompile; /* the one that is queued or running, or NULL */
};

struct kc_lookup;

/* The lookup has sent its last message, after an error ERROR or RETRY, and is to be freed. */
typedef void kc_lookup_ended_fn(void *context, int rc);

/* A PUBLISH takes over the lease of `leased`, which may be NULL. Go on with kc_lookup_resume(). */
int kc_lookup_new(struct kc_lookup **out, struct kc_builds *builds, const struct kc_peer *peer,
                  enum kc_message_type type, struct kc_blob *message, struct kc_lookup *leased,
                  kc_lookup_ended_fn *ended, void *context);

/* Whoever waited for its build takes over. Takes NULL. */
void kc_lookup_free(struct kc_lookup *lookup);

/* Each of these may end the lookup. */
void kc_lookup_resume(struct kc_lookup *lookup);
int kc_lookup_receive(struct kc_lookup *lookup, enum kc_message_type type, struct kc_blob *body);
void kc_lookup_tick(struct kc_lookup *lookup);

/* Whether the next word is the client's. */
bool kc_lookup_awaits_client(const struct kc_lookup *lookup);

bool kc_lookup_holds_lease(const struct kc_lookup *lookup);

/* Whether it holds a lease or waits for one, which can take hours and outlasts the daemon. */
bool kc_lookup_depends_on_lease(const struct kc_lookup *lookup);

struct kc_activity {
    uid_t uid;
    pid_t pid;
    const char *name;
    const char *status;
    uint64_t elapsed_ms;
};

void kc_builds_each(struct kc_builds *builds, void (*visit)(void *, const struct kc_activity *),
                    void *context);
