#include "daemon/lookup/search.h"

#include "common/base/error.h"
#include "daemon/base/log.h"

/* Other users could start one build after another that never serves this lookup. */
#define MOST_WASTED_WAITS 3

enum rank {
    USELESS,
    BUILDING,
    STORED,
    HELD,
};

void kc_search_drop_candidate(struct kc_search *search)
{
    kc_entry_unref(KC_TAKE(search->entry));
    kc_matcher_deinit(&search->matcher);
}

void kc_search_deinit(struct kc_search *search)
{
    kc_search_drop_candidate(search);
    kc_buffer_deinit(&search->rejected);
    kc_buffer_deinit(&search->mismatch);
}

static bool is_own_build(const struct kc_query *query, const struct kc_entry *entry)
{
    return entry->builder.uid == query->peer->user->uid;
}

static bool is_worth_waiting_for(const struct kc_search *search, const struct kc_query *query,
                                 const struct kc_entry *entry)
{
    if (query->explaining)
        return false;
    if (is_own_build(query, entry))
        return !entry->builder.queued || !entry->builder.background || query->background;
    return !entry->builder.queued && !entry->builder.stalled &&
           search->wasted_waits < MOST_WASTED_WAITS;
}

static int compare_serials(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static bool is_rejected(const struct kc_search *search, const struct kc_entry *entry)
{
    return search->rejected.size > 0 &&
           bsearch(&entry->serial, search->rejected.data, search->rejected.size / sizeof(uint64_t),
                   sizeof(uint64_t), compare_serials);
}

static enum rank rank_of(const struct kc_search *search, const struct kc_query *query,
                         const struct kc_entry *entry)
{
    uid_t uid = query->peer->user->uid;
    if (!kc_query_may_use(query, entry) || is_rejected(search, entry))
        return USELESS;
    if (query->only_key.size > 0) /* the client has proved no request, so it must be a holder */
        return kc_span_equal(query->only_key, KC_SPAN_OF(entry->key)) &&
                       kc_entry_hold(entry, uid) && !entry->remote_header
                   ? HELD
                   : USELESS;
    if (entry->state == KC_ENTRY_BUILDING)
        return is_worth_waiting_for(search, query, entry) ? BUILDING : USELESS;
    return kc_entry_hold(entry, uid) ? HELD : STORED;
}

struct kc_entry *kc_search_best(const struct kc_search *search, const struct kc_query *query,
                                const struct kc_entry *own)
{
    struct kc_entry *best = NULL;
    enum rank best_rank = USELESS;
    KC_LIST_EACH (entry, &query->family->entries, struct kc_entry, family_link) {
        enum rank rank = entry == own ? USELESS : rank_of(search, query, entry);
        if (rank > best_rank) {
            best = entry;
            best_rank = rank;
        }
        if (best_rank == HELD)
            break;
    }
    return best;
}

int kc_search_pick(struct kc_search *search, struct kc_query *query)
{
    if (!kc_query_has_family(query))
        return kc_query_wait(query, &query->family->waiters);
    struct kc_entry *entry = kc_search_best(search, query, NULL);
    if (!entry)
        return KC_STEP_MISS;

    search->entry = kc_entry_ref(entry);
    search->outcome = entry->state == KC_ENTRY_BUILDING ? KC_OUTCOME_JOINED
                      : entry->remote_header            ? KC_OUTCOME_FETCHED
                                                        : KC_OUTCOME_HIT;
    const struct kc_receipt *receipt = kc_receipts_find(entry->receipts, query->peer->user->uid);
    /* A receipt cannot tell one folder that is gone from another. */
    if (receipt && search->rejected.size == 0 && !query->lacks_compiler)
        kc_client_files_check_receipt(&query->files, receipt);
    return KC_STEP_DONE;
}

static int reject(struct kc_search *search, const struct kc_query *query)
{
    search->wasted_waits +=
        search->outcome == KC_OUTCOME_JOINED && !is_own_build(query, search->entry);
    kc_buffer_append(&search->rejected, KC_SPAN_OF(search->entry->serial));
    int rc = kc_buffer_check(&search->rejected);
    if (rc < 0)
        return rc;
    uint64_t *serials = (uint64_t *)search->rejected.data; /* in order, for is_rejected() */
    size_t place = search->rejected.size / sizeof(*serials) - 1;
    for (; place > 0 && serials[place - 1] > search->entry->serial; place--)
        serials[place] = serials[place - 1];
    serials[place] = search->entry->serial;
    return KC_STEP_MISS;
}

/*
 * The user has proved all of it before, or another process of theirs is proving it now. A private
 * daemon is its user, and so has nothing to keep from them.
 */
static bool may_see_whole_trace(const struct kc_search *search, const struct kc_query *query)
{
    const struct kc_entry *entry = search->entry;
    uid_t uid = query->peer->user->uid;
    const struct kc_config *config = query->services->config;
    return (!config->shared && uid == config->own_uid) || entry->record.owner == uid ||
           kc_entry_hold(entry, uid) ||
           (search->outcome == KC_OUTCOME_JOINED && is_own_build(query, entry));
}

static void describe_mismatch(struct kc_buffer *out, const struct kc_matcher *matcher)
{
    /* These stand for what a name resolves to in a search path. */
    static const char *const variables[] = {"PATH", "LD_LIBRARY_PATH"};
    const char *folder = kc_text_after(matcher->probe.path.data, KC_FIXED_ROOT);
    for (size_t i = 0; folder && i < KC_COUNT(variables); i++) {
        const char *rest = kc_text_after(folder, variables[i]);
        if (rest && *rest == '/') {
            kc_buffer_printf(out, "`%s` resolves to %s folder of %s", rest + 1,
                             matcher->found_state == KC_FILE_ABSENT ? "no" : "another",
                             variables[i]);
            return;
        }
    }
    if (kc_text_after(matcher->probe.path.data, KC_FIXED_COMPILERS "/")) {
        kc_buffer_printf(out, KC_REASON_COMPILER);
        return;
    }
    const char *name = folder ? kc_text_after(folder, "PWD/") : NULL;
    if (name) {
        kc_buffer_printf(out, "`%s` is another file in this working folder", name);
        return;
    }
    kc_buffer_printf(out, "%s %s", matcher->probe.path.data,
                     matcher->found_state == KC_FILE_ABSENT           ? "is gone"
                     : matcher->probe.finding.state == KC_FILE_ABSENT ? "appeared"
                                                                      : "changed");
}

/* Only an error in the source or the options is sure to happen to another user or job too. */
static int share_failure(struct kc_search *search, const struct kc_query *query)
{
    const struct kc_entry *entry = search->entry;
    if (entry->failure != KC_EBUILD && entry->failure != KC_EINVAL &&
        (!is_own_build(query, entry) || entry->builder.speculative))
        return reject(search, query);
    return kc_fail(entry->failure, "%s", entry->failure_text ? entry->failure_text : "");
}

int kc_search_match(struct kc_search *search, struct kc_query *query)
{
    const struct kc_entry *entry = search->entry;
    if (query->files.confirmed)
        return KC_STEP_DONE;
    if (entry->state == KC_ENTRY_GONE || !kc_query_may_use(query, entry) ||
        (entry->state == KC_ENTRY_BUILDING && !is_worth_waiting_for(search, query, entry)))
        return reject(search, query);

    int rc = kc_matcher_step(&search->matcher, query, kc_buffer_span(&entry->trace),
                             may_see_whole_trace(search, query));
    if (rc <= KC_STEP_WAIT)
        return rc;
    if (rc == KC_STEP_MISS && search->mismatch.size == 0 &&
        (kc_entry_hold(entry, query->peer->user->uid) || search->matcher.system_folders.size > 0))
        describe_mismatch(&search->mismatch, &search->matcher);
    if (rc == KC_STEP_MISS || search->matcher.cursor != entry->trace.size)
        return reject(search, query);
    if (entry->state == KC_ENTRY_BUILDING)
        return kc_query_wait(query, &query->family->waiters);
    if (search->matcher.system_folders.size > 0 && entry->state == KC_ENTRY_READY &&
        !query->explaining)
        kc_log(LOG_INFO,
               "user %u lacks a compiler, and is served entry %.12s, whose other files match",
               query->peer->user->uid, kc_digest_hex(&entry->key).text);
    return entry->state == KC_ENTRY_FAILED ? share_failure(search, query) : KC_STEP_DONE;
}
