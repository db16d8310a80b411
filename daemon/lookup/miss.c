#include "daemon/lookup/miss.h"

#include "daemon/lookup/lease.h"
#include "daemon/lookup/worker_build.h"

/* The same NVRTC may lie elsewhere, or have been installed since the last scan. */
static struct kc_toolchain *find_toolchain(struct kc_query *query)
{
    if (query->toolchain && query->toolchain->state != KC_TOOLCHAIN_RETIRED)
        return query->toolchain;
    return kc_registry_find(&query->services->registry, &query->fingerprint);
}

/* A step: DONE once the query has a loaded toolchain, and MISS if the client must build. */
static int load_toolchain(struct kc_query *query)
{
    struct kc_toolchain *toolchain = find_toolchain(query);
    if (!toolchain && !query->has_own_nvrtc) {
        query->transient = true;
        return kc_fail(KC_ETOOLCHAIN, "the daemon's NVRTC keeps changing");
    }
    if (!toolchain && !query->scanned)
        return kc_query_scan(query);
    if (toolchain && toolchain->state == KC_TOOLCHAIN_UNTRIED)
        kc_toolchain_try(toolchain);
    if (toolchain && toolchain->state == KC_TOOLCHAIN_UNTRIED)
        return kc_query_wait(query, &toolchain->waiters);
    if (!toolchain || (toolchain->state == KC_TOOLCHAIN_BROKEN && query->has_own_nvrtc))
        return KC_STEP_MISS;
    if (toolchain->state == KC_TOOLCHAIN_BROKEN)
        return kc_fail(KC_ETOOLCHAIN, "%s", toolchain->trouble);

    if (toolchain != query->toolchain && query->files.toolkit) {
        query->transient = true; /* the old one's headers were matched */
        return kc_fail(KC_ETOOLCHAIN, "the daemon's NVRTC keeps changing");
    }
    kc_toolchain_ref(toolchain);
    kc_toolchain_unref(query->toolchain);
    query->toolchain = toolchain;
    return KC_STEP_DONE;
}

/* Whether to wait for the cluster tier, which may have an entry or know of a build under way. */
static bool awaits_tier(struct kc_miss *miss, struct kc_query *query, int64_t owner)
{
    struct kc_remote_question question = {.family = query->family,
                                          .uid = query->peer->user->uid,
                                          .owner = owner,
                                          .passive = query->explaining || query->no_build,
                                          .background = query->background};
    return query->services->tier &&
           kc_remote_lookup_ask(query->services->tier, &miss->remote, &question);
}

static int wait_for_tier(const struct kc_miss *miss, struct kc_query *query)
{
    if (query->no_wait && kc_remote_lookup_is_waiting(miss->remote))
        return kc_fail(KC_EABORTED, KC_REASON_LEASED);
    return kc_query_wait(query, &query->family->waiters);
}

static int explain(struct kc_miss *miss, struct kc_query *query, const char *mismatch)
{
    if (query->only_key.size > 0)
        return kc_fail(KC_ENOENT, "%s", *mismatch ? mismatch : "you hold no entry with that key");
    bool is_recipe = query->spec.kind == KC_SPEC_RECIPE;
    if (awaits_tier(miss, query,
                    is_recipe ? kc_user_publishes_for(query->peer->user) : KC_EVERYONE))
        return kc_query_wait(query, &query->family->waiters);
    if (!*mismatch && !miss->explanation && !(miss->explanation = kc_explanation_ask(query)))
        return kc_fail_memory();
    const char *reason = *mismatch ? mismatch : kc_explanation_reason(miss->explanation);
    return reason ? kc_fail(KC_ENOENT, "%s", reason) : KC_STEP_WAIT;
}

/*
 * A step. Nobody is to wait for a build that is queued, so it has no entry yet and gives the
 * cluster's lease back. And one that waits for another node keeps no memory.
 */
static int start_lease(struct kc_miss *miss, struct kc_query *query, struct kc_builder **out)
{
    const struct kc_reservation *reservation = &miss->memory.reservation;
    if (!kc_reservation_is_queued(reservation) &&
        awaits_tier(miss, query, kc_user_publishes_for(query->peer->user))) {
        if (kc_remote_lookup_is_waiting(miss->remote))
            kc_memory_wait_end(&miss->memory, query);
        return wait_for_tier(miss, query);
    }
    int rc = kc_memory_wait_step(&miss->memory, query);
    if (kc_reservation_is_queued(reservation))
        kc_remote_lookup_leave(KC_TAKE(miss->remote));
    if (rc <= KC_STEP_WAIT || (rc = kc_lease_start(out, query, reservation->shares)) < 0)
        return rc;
    (*out)->pending.entry->builder.queued_ms = miss->memory.queued_ms;
    return KC_STEP_DONE;
}

int kc_miss_step(struct kc_miss *miss, struct kc_query *query, const char *mismatch,
                 struct kc_builder **out)
{
    if (query->preparing) {
        if (query->toolchain && query->toolchain->state == KC_TOOLCHAIN_UNTRIED)
            kc_toolchain_try(query->toolchain);
        return kc_fail(KC_ENOENT, "nothing was asked for");
    }
    if (query->explaining)
        return explain(miss, query, mismatch);
    if (query->no_build && kc_kind_is_value(query->kind) &&
        awaits_tier(miss, query, kc_user_publishes_for(query->peer->user)))
        return kc_query_wait(query, &query->family->waiters);
    if (query->no_build)
        return kc_fail(KC_ENOENT, "it is not in the cache");
    int rc = query->spec.kind == KC_SPEC_NVRTC ? load_toolchain(query) : KC_STEP_MISS;
    if (rc <= KC_STEP_WAIT)
        return rc;

    if (rc == KC_STEP_MISS)
        return start_lease(miss, query, out);
    if (awaits_tier(miss, query, KC_EVERYONE))
        return wait_for_tier(miss, query);
    if ((rc = kc_toolchain_check_arch(query->toolchain, query->spec.arch.number)) == 0)
        rc = kc_worker_build_start(out, query);
    return rc < 0 ? rc : KC_STEP_DONE;
}

void kc_miss_deinit(struct kc_miss *miss, const struct kc_query *query)
{
    kc_memory_wait_end(&miss->memory, query);
    kc_explanation_free(miss->explanation);
    kc_remote_lookup_leave(miss->remote);
}
