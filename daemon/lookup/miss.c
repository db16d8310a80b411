/* No entry matches. The daemon builds one if it has the compiler, and else the client does. */
#include "common/base/error.h"
#include "daemon/lookup/steps.h"

/* The same NVRTC may lie elsewhere, or have been installed since the last survey. */
static struct kc_toolchain *find_toolchain(struct kc_lookup *lookup)
{
    if (lookup->toolchain && lookup->toolchain->state != KC_TOOLCHAIN_RETIRED)
        return lookup->toolchain;
    return kc_registry_find(lookup->builds->registry, &lookup->fingerprint);
}

/* Whether to wait for the cluster tier, which may have an entry or know of a build under way. */
static bool awaits_tier(struct kc_lookup *lookup, int64_t owner)
{
    struct kc_question question = {lookup->family, lookup->peer->user->uid, owner,
                                   lookup->explaining};
    return lookup->builds->tier &&
           kc_tier_consult(lookup->builds->tier, &lookup->inquiry, &question);
}

static int build_by_client(struct kc_lookup *lookup)
{
    const struct kc_user *user = lookup->peer->user;
    if (awaits_tier(lookup, kc_user_is_trusted_publisher(user) ? KC_EVERYONE : user->uid))
        return kc_lookup_wait(lookup, &lookup->family->waiters);
    return kc_lookup_grant_lease(lookup);
}

static int build_with_nvrtc(struct kc_lookup *lookup)
{
    struct kc_toolchain *toolchain = find_toolchain(lookup);
    if (!toolchain && !lookup->has_own_nvrtc) {
        lookup->retry = true;
        return kc_fail(KC_ETOOLCHAIN, "the daemon's NVRTC keeps changing");
    }
    if (!toolchain && !lookup->surveyed) {
        lookup->surveyed = true;
        return kc_registry_survey(lookup->builds->registry, &lookup->waiter);
    }
    if (toolchain && toolchain->state == KC_TOOLCHAIN_UNTRIED)
        kc_toolchain_try(toolchain);
    if (toolchain && toolchain->state == KC_TOOLCHAIN_UNTRIED)
        return kc_lookup_wait(lookup, &toolchain->waiters);
    if (!toolchain || (toolchain->state == KC_TOOLCHAIN_BROKEN && lookup->has_own_nvrtc))
        return build_by_client(lookup);
    if (toolchain->state == KC_TOOLCHAIN_BROKEN)
        return kc_fail(KC_ETOOLCHAIN, "%s", toolchain->trouble);

    if (toolchain != lookup->toolchain && lookup->witness.toolkit) {
        lookup->retry = true; /* its headers were looked at in the old place */
        return kc_fail(KC_ETOOLCHAIN, "the daemon's NVRTC keeps changing");
    }
    kc_toolchain_ref(toolchain);
    kc_toolchain_unref(lookup->toolchain);
    lookup->toolchain = toolchain;
    if (awaits_tier(lookup, KC_EVERYONE))
        return kc_lookup_wait(lookup, &lookup->family->waiters);
    int rc = kc_toolchain_check_arch(toolchain, lookup->spec.arch.number);
    return rc < 0 ? rc : kc_lookup_enqueue(lookup);
}

int kc_lookup_miss(struct kc_lookup *lookup)
{
    /* Another lookup may have begun the build while this one waited here. */
    if (kc_lookup_next_candidate(lookup))
        return kc_lookup_go(lookup, KC_LOOKUP_SEARCHING);
    if (lookup->explaining && awaits_tier(lookup, KC_EVERYONE))
        return kc_lookup_wait(lookup, &lookup->family->waiters);
    if (lookup->explaining)
        return kc_explanation_give(lookup);
    if (lookup->no_build)
        return kc_fail(KC_ENOENT, "it is not in the cache");
    return lookup->spec.kind == KC_SPEC_NVRTC ? build_with_nvrtc(lookup) : build_by_client(lookup);
}
