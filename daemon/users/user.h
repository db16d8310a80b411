/* Users, as the kernel names them, and what each is charged for. */
#pragma once

#include <sys/types.h>

#include "common/base/list.h"
#include "common/base/map.h"
#include "common/wire/kinds.h"
#include "daemon/base/config.h"
#include "daemon/users/causes.h"

/* The owner of entries that serve everyone, and the row of `usage` that counts the whole store. */
#define KC_EVERYONE INT64_C(-1)

struct kc_kind_counters {
    uint64_t builds;
    uint64_t hits;
    uint64_t uncached; /* builds that went past the cache, which are not among `builds` */
};

/* Since the daemon started. */
struct kc_counters {
    struct kc_kind_counters kinds[KC_KIND_COUNT];
    uint64_t joined;
    uint64_t fetched;
    uint64_t failures;
    uint64_t saved_ms;
    uint64_t queued_ms; /* for which builds waited for a slot */
    uint64_t cpu_ms;    /* of the workers that have ended */
    uint64_t pch_made;
    uint64_t pch_used; /* builds that started from a precompiled header */
    uint64_t misses[KC_CAUSE_COUNT];
};

/* Lives as long as the daemon. */
struct kc_user {
    uid_t uid;
    const struct kc_config *config;
    struct kc_counters counters;

    uint64_t connections;
    uint64_t queued_bytes;
    struct kc_map shared_charges;
    unsigned unused_pchs; /* made since one was last used */

    /* The scheduler's. */
    struct kc_list queues[2]; /* interactive, then background */
    struct kc_list turn;
    unsigned running;

    struct kc_map memory_pools; /* of admission.h, by cgroup */

    /* Of client_files.h: lookups that are hashing a file, and those that wait for its digest. */
    struct kc_list hashing, digest_waiters;
};

struct kc_users {
    const struct kc_config *config;
    struct kc_map by_uid;
};

void kc_users_deinit(struct kc_users *users);

/* NULL when out of memory. */
struct kc_user *kc_users_get(struct kc_users *users, uid_t uid);

bool kc_user_is_admin(const struct kc_user *user);

/* The owner of what the user builds or imports: KC_EVERYONE for a trusted publisher. */
int64_t kc_user_publishes_for(const struct kc_user *user);

/* Memory that the daemon holds for a user. It is a member of the object that it pays for. */
struct kc_charge {
    struct kc_user *user;
    uint64_t bytes;
};

/* Adds to a charge, or fails with KC_ELIMIT. A NULL user pays nothing. */
int kc_user_charge(struct kc_user *user, struct kc_charge *charge, uint64_t bytes);
void kc_charge_deinit(struct kc_charge *charge);

static inline struct kc_charge kc_charge_move(struct kc_charge *charge)
{
    struct kc_charge moved = *charge;
    *charge = (struct kc_charge){0};
    return moved;
}

/* Charges once for an object however often it is held, as when every rank is sent one module. */
int kc_user_charge_shared(struct kc_user *user, const void *object, uint64_t bytes);
void kc_user_refund_shared(struct kc_user *user, const void *object);
