/* Finding the entry whose trace the client's files match, be it stored or still being built. */
#include "common/base/error.h"
#include "daemon/lookup/steps.h"

/* Other users could start one build after another that never serves this lookup. */
#define MOST_DISAPPOINTMENTS 3

static bool is_strangers(const struct kc_lookup *lookup, const struct kc_entry *entry)
{
    return entry->builder.uid != lookup->peer->user->uid;
}

static bool is_worth_waiting_for(const struct kc_lookup *lookup, const struct kc_entry *entry)
{
    if (lookup->explaining)
        return false;
    if (!is_strangers(lookup, entry))
        return !entry->builder.queued || !entry->builder.background || lookup->background;
    return !entry->builder.queued && !entry->builder.stalled &&
           lookup->disappointments < MOST_DISAPPOINTMENTS;
}

static bool is_rejected(const struct kc_lookup *lookup, const struct kc_entry *entry)
{
    const uint64_t *serials = (const uint64_t *)lookup->rejected.data;
    for (size_t i = 0; i < lookup->rejected.size / sizeof(*serials); i++)
        if (serials[i] == entry->serial)
            return true;
    return false;
}

/* 0 for an entry that is of no use. */
static unsigned promise_of(const struct kc_lookup *lookup, const struct kc_entry *entry)
{
    uid_t uid = lookup->peer->user->uid;
    if ((entry->record.owner != KC_EVERYONE && entry->record.owner != uid) ||
        entry == lookup->entry || is_rejected(lookup, entry))
        return 0;
    if (entry->state == KC_ENTRY_BUILDING)
        return is_worth_waiting_for(lookup, entry);
    return kc_entry_hold(entry, uid) ? 3 : 2;
}

struct kc_entry *kc_lookup_next_candidate(const struct kc_lookup *lookup)
{
    struct kc_entry *best = NULL;
    unsigned best_promise = 0;
    KC_LIST_EACH (entry, &lookup->family->entries, struct kc_entry, family_link) {
        unsigned promise = promise_of(lookup, entry);
        if (promise > best_promise) {
            best = entry;
            best_promise = promise;
        }
    }
    return best;
}

int kc_lookup_search(struct kc_lookup *lookup)
{
    kc_lookup_drop_entry(lookup);
    if (!kc_lookup_has_family(lookup))
        return kc_lookup_wait(lookup, &lookup->family->waiters);
    struct kc_entry *entry = kc_lookup_next_candidate(lookup);
    if (!entry)
        return kc_lookup_go(lookup, KC_LOOKUP_MISSED);

    lookup->entry = kc_entry_ref(entry);
    lookup->outcome = entry->state == KC_ENTRY_BUILDING ? KC_OUTCOME_JOINED
                      : entry->card                     ? KC_OUTCOME_FETCHED
                                                        : KC_OUTCOME_HIT;
    const struct kc_receipt *receipt = kc_receipts_find(entry->receipts, lookup->peer->user->uid);
    bool confirming =
        receipt && lookup->rejected.size == 0 && kc_witness_confirm(&lookup->witness, receipt);
    return kc_lookup_go(lookup, confirming ? KC_LOOKUP_CONFIRMING : KC_LOOKUP_MATCHING);
}

int kc_lookup_confirm(struct kc_lookup *lookup)
{
    return kc_lookup_go(lookup,
                        lookup->witness.confirmed ? KC_LOOKUP_DELIVERING : KC_LOOKUP_MATCHING);
}

static int reject(struct kc_lookup *lookup)
{
    lookup->disappointments +=
        lookup->outcome == KC_OUTCOME_JOINED && is_strangers(lookup, lookup->entry);
    kc_buffer_append(&lookup->rejected, KC_SPAN_OF(lookup->entry->serial));
    int rc = kc_buffer_check(&lookup->rejected);
    return rc < 0 ? rc : kc_lookup_go(lookup, KC_LOOKUP_SEARCHING);
}

/* The user has proved all of it before, or another process of theirs is proving it now. */
static bool may_see_whole_trace(const struct kc_lookup *lookup)
{
    const struct kc_entry *entry = lookup->entry;
    uid_t uid = lookup->peer->user->uid;
    return entry->record.owner == uid || kc_entry_hold(entry, uid) ||
           (lookup->outcome == KC_OUTCOME_JOINED && !is_strangers(lookup, entry));
}

static int ask_for(struct kc_lookup *lookup, struct kc_span rest, bool whole)
{
    /* Of a stranger's trace, look ahead only where the client is not asked. */
    KC_BUFFER(paths);
    for (struct kc_probe probe; kc_trace_next(&rest, &probe);) {
        if (!whole && paths.size > 0 && !kc_text_after(probe.path.data, KC_FIXED_TOOLKIT))
            break;
        kc_put(&paths, KC_TAG_PATH, probe.path);
        if (!whole && !lookup->witness.toolkit)
            break;
    }
    int rc = kc_buffer_check(&paths);
    return rc < 0 ? rc : kc_witness_ask(&lookup->witness, kc_buffer_span(&paths), whole);
}

static int differ(struct kc_comparison *out, const struct kc_probe *probe, uint32_t state)
{
    *out = (struct kc_comparison){KC_TRACE_DIFFERS, *probe, state};
    return 0;
}

int kc_lookup_compare(struct kc_lookup *lookup, struct kc_span trace, bool whole,
                      struct kc_comparison *out)
{
    out->verdict = KC_TRACE_OPEN;
    for (;;) {
        struct kc_span unmatched = kc_span_skip(trace, lookup->cursor);
        struct kc_span rest = unmatched;
        struct kc_probe probe;
        if (!kc_trace_next(&rest, &probe))
            break;
        const struct kc_sighting *sighting = kc_witness_recall(&lookup->witness, probe.path);
        if (!sighting)
            return ask_for(lookup, unmatched, whole);
        /* No compile has read such a file, and hashing it could take hours. */
        if (lookup->spec.kind == KC_SPEC_NVRTC && sighting->stamp.size > KC_MAX_HEADER_BYTES)
            return differ(out, &probe, sighting->stamp.state);
        /* Only an attempt tells that a file cannot be read. */
        if (!sighting->complete &&
            (probe.finding.state == KC_FILE_REGULAR || probe.finding.state == KC_FILE_UNREADABLE))
            return kc_witness_read(&lookup->witness, probe.path, false);
        if (sighting->stamp.state != probe.finding.state)
            return differ(out, &probe, sighting->stamp.state);

        struct kc_finding finding;
        int rc = kc_numbering_find(&lookup->numbering, sighting, &finding);
        if (rc < 0)
            return rc;
        if (memcmp(&finding, &probe.finding, sizeof(finding)) != 0)
            return differ(out, &probe, finding.state);
        lookup->cursor = trace.size - rest.size;
    }
    out->verdict = KC_TRACE_MATCHES;
    return 0;
}

static int note_mismatch(struct kc_lookup *lookup, const struct kc_probe *probe, uint32_t state)
{
    if (lookup->mismatch.size == 0 && kc_entry_hold(lookup->entry, lookup->peer->user->uid))
        kc_buffer_printf(&lookup->mismatch, "%s %s", probe->path.data,
                         state == KC_FILE_ABSENT                  ? "is gone"
                         : probe->finding.state == KC_FILE_ABSENT ? "appeared"
                                                                  : "changed");
    return reject(lookup);
}

/* Only a fault of the source itself is sure to befall another user too. */
static int share_failure(struct kc_lookup *lookup)
{
    const struct kc_entry *entry = lookup->entry;
    if (entry->failure != KC_EBUILD && entry->failure != KC_EINVAL && is_strangers(lookup, entry))
        return reject(lookup);
    return kc_fail(entry->failure, "%s", entry->failure_text ? entry->failure_text : "");
}

int kc_lookup_match(struct kc_lookup *lookup)
{
    const struct kc_entry *entry = lookup->entry;
    if (entry->state == KC_ENTRY_GONE ||
        (entry->state == KC_ENTRY_BUILDING && !is_worth_waiting_for(lookup, entry)))
        return reject(lookup);

    struct kc_comparison comparison;
    int rc = kc_lookup_compare(lookup, kc_buffer_span(&entry->trace), may_see_whole_trace(lookup),
                               &comparison);
    if (rc < 0 || comparison.verdict == KC_TRACE_OPEN)
        return rc;
    if (comparison.verdict == KC_TRACE_DIFFERS)
        return note_mismatch(lookup, &comparison.probe, comparison.state);

    if (lookup->cursor != entry->trace.size)
        return reject(lookup);
    if (entry->state == KC_ENTRY_BUILDING)
        return kc_lookup_wait(lookup, &lookup->family->waiters);
    return entry->state == KC_ENTRY_FAILED ? share_failure(lookup)
                                           : kc_lookup_go(lookup, KC_LOOKUP_DELIVERING);
}
