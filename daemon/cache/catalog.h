/* The entries that are in memory, by request: those in use, and the most recently used. */
#pragma once

#include "daemon/base/config.h"
#include "daemon/base/waiter.h"
#include "daemon/cache/entry.h"
#include "daemon/store/packed_entry.h"
#include "daemon/store/store.h"

/* All the entries of one request. They differ in their traces or owners. */
struct kc_family {
    struct kc_catalog *catalog;
    struct kc_digest request;
    bool loaded;
    struct kc_list entries; /* the most recently used first */
    struct kc_list waiters; /* woken whenever any of this changes */

    unsigned references;
    struct kc_list idle_link;
    size_t idle_bytes;
};

struct kc_catalog {
    uv_loop_t *loop;
    const struct kc_config *config;
    struct kc_store *store;
    struct kc_map families;
    struct kc_list idle; /* families without references, the least recently used first */
    size_t idle_bytes;
    struct kc_list unsaved; /* entries with uses that the store has not heard of */
    size_t transfers;       /* under way, to or from the store */

    /* Told of each entry that was built here, as it becomes READY. May be NULL. */
    void (*built)(void *context, const struct kc_packed_entry *packed);
    void *built_context;
};

void kc_catalog_init(struct kc_catalog *catalog, uv_loop_t *loop, const struct kc_config *config,
                     struct kc_store *store);
void kc_catalog_deinit(struct kc_catalog *catalog);

/* The family of a request, empty if it is new. NULL when out of memory. */
struct kc_family *kc_family_acquire(struct kc_catalog *catalog, const struct kc_digest *request);
struct kc_family *kc_family_retain(struct kc_family *family);
void kc_family_release(struct kc_family *family); /* takes NULL */

/* The family takes a reference. Neither wakes the waiters. */
void kc_family_add(struct kc_family *family, struct kc_entry *entry);
void kc_family_remove(struct kc_entry *entry, enum kc_entry_state state);

/* Takes over a list of READY entries, and adds those that it lacks. */
void kc_family_merge(struct kc_family *family, struct kc_list *entries);

/* Records that a user, who has proved the trace, was served. The store hears of it later. */
void kc_family_use(struct kc_family *family, struct kc_entry *entry, uid_t uid, bool is_hit);

/* A kc_dropped_fn. */
void kc_catalog_forget(void *catalog, const struct kc_dropped *dropped);
