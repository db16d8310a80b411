/* A build by the daemon. It saw every input, so the entry serves everyone who has the same. */
#include "common/base/clock.h"
#include "common/base/error.h"
#include "daemon/lookup/steps.h"
#include "daemon/nvrtc/precompile.h"

#define STALL_MS KC_SECOND_MS

int kc_lookup_enqueue(struct kc_lookup *lookup)
{
    int rc = kc_draft_begin(lookup, KC_EVERYONE);
    if (rc < 0)
        return rc;
    lookup->entry->builder.queued = true;
    kc_head_start_plan(lookup);
    kc_scheduler_enqueue(&lookup->builds->scheduler, &lookup->slot, lookup->peer->user,
                         lookup->background, &lookup->waiter);
    if (lookup->slot.state == KC_SLOT_QUEUED)
        kc_precompile_yield(lookup->builds, &lookup->head_start.key);
    return kc_lookup_go(lookup, KC_LOOKUP_QUEUED);
}

int kc_lookup_await_slot(struct kc_lookup *lookup)
{
    /* One who would not wait behind this user's queue may have got there first. */
    const struct kc_entry *other = kc_lookup_next_candidate(lookup);
    if (other && !other->builder.queued)
        return kc_lookup_go(lookup, KC_LOOKUP_SEARCHING);
    if (lookup->slot.state == KC_SLOT_QUEUED)
        return 0;

    lookup->entry->builder.queued = false;
    lookup->asked_ms = uv_now(lookup->builds->loop);
    return kc_lookup_go(lookup, KC_LOOKUP_PREPARING);
}

/* A file has changed since it went into the trace, which others may be following. */
static int start_over(struct kc_lookup *lookup)
{
    lookup->plain = true;
    return kc_lookup_go(lookup, KC_LOOKUP_SEARCHING);
}

/* The trace gets the digest of the very bytes that the worker gets. */
static int serve_header(struct kc_lookup *lookup)
{
    struct kc_witness *witness = &lookup->witness;
    struct kc_span path = kc_get(kc_blob_span(lookup->compile.wanted), KC_TAG_PATH);
    const struct kc_sighting *sighting = kc_witness_recall(witness, path);
    struct kc_span text = {0};
    if (sighting && sighting->local)
        text = kc_toolkit_recall_text(witness->toolkit, path, &sighting->digest);
    if (!sighting ||
        (!lookup->fetching && !text.data && sighting->stamp.state == KC_FILE_REGULAR)) {
        lookup->fetching = true;
        lookup->asked_ms = uv_now(lookup->builds->loop);
        return kc_witness_read(witness, path, true);
    }
    if (lookup->fetching && !sighting->local)
        lookup->stalled_ms += uv_now(lookup->builds->loop) - lookup->asked_ms;
    lookup->fetching = false;

    struct kc_finding finding;
    if (kc_head_start_covers(lookup)) {
        if (!kc_head_start_confirm(lookup, sighting, &finding))
            return start_over(lookup);
    } else {
        int rc = kc_draft_record(lookup, sighting, &finding);
        if (rc < 0)
            return kc_draft_fail(lookup, rc, kc_error_message());
    }
    if (!text.data)
        text = finding.state == KC_FILE_REGULAR ? kc_buffer_span(&witness->bytes) : KC_SPAN("", 0);
    kc_compile_serve(&lookup->compile, &finding, text);
    kc_precompile_feed(lookup->head_start.precompile, &(struct kc_probe){finding, sighting->path},
                       text);

    /* Those whose first headers differ leave at once; later, they catch up at each tick. */
    if ((lookup->probes & (lookup->probes - 1)) == 0)
        kc_waiters_wake(&lookup->family->waiters);
    return 0;
}

int kc_lookup_compile(struct kc_lookup *lookup)
{
    struct kc_compile *compile = &lookup->compile;
    const char *text = compile->failure_text ? compile->failure_text : "";
    if (compile->lost) {
        lookup->retry = true;
        return kc_fail(compile->failure, "%s", text);
    }
    if (compile->artifact || compile->failure == KC_EBUILD)
        kc_precompile_release(KC_TAKE(lookup->head_start.precompile));
    if (compile->failure && compile->failure != KC_ETIMEOUT && lookup->head_start.in_use)
        return kc_head_start_retreat(lookup);
    if (compile->failure)
        return kc_draft_fail(lookup, compile->failure, text);
    if (compile->artifact && lookup->head_start.unconfirmed > 0)
        return start_over(lookup);
    if (compile->artifact) {
        lookup->peer->user->counters.pch_used += lookup->head_start.in_use;
        /* What a slow client added is no part of the cost to build again. */
        uint64_t elapsed_ms = uv_now(lookup->builds->loop) - compile->started_ms;
        return kc_draft_finish(lookup, compile->artifact, elapsed_ms - lookup->stalled_ms);
    }
    return compile->wanted ? serve_header(lookup) : 0;
}

void kc_lookup_check_build(struct kc_lookup *lookup)
{
    kc_compile_tick(&lookup->compile);
    uint64_t stalled_ms = lookup->stalled_ms;
    if (lookup->witness.question)
        stalled_ms += uv_now(lookup->builds->loop) - lookup->asked_ms;
    if (stalled_ms > STALL_MS) {
        lookup->entry->builder.stalled = true;
        kc_precompile_cancel(KC_TAKE(lookup->head_start.precompile));
        kc_scheduler_stall(&lookup->builds->scheduler, &lookup->slot);
    }
}
