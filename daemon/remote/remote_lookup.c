#include "daemon/remote/remote_lookup.h"

#include "common/base/error.h"
#include "daemon/remote/operation.h"

#define QUICKEST_POLL_MS 20
#define SLOWEST_POLL_MS 500
#define FIND_INTERVAL_MS (5 * KC_SECOND_MS) /* one lease may cover several builds */
#define RENEWALS_PER_LEASE 4

/* If builds fail or differ, the nodes must not take turns at them one by one. */
#define MOST_LESSEES 3

enum state {
    ANSWERED, /* entries came, and the members try them */
    ASKING,
    WAITING, /* for the node that has the lease */
    LEASED,
    ALONE, /* the tier has nothing more to offer */
};

/* It has no padding. */
struct key {
    struct kc_digest request;
    int64_t owner;
    uint32_t uid;
    uint32_t passive;
};

struct kc_remote_lookup {
    struct key key;
    struct kc_tier *tier;
    struct kc_family *family;
    enum state state;
    unsigned members;
    bool background; /* as all its members have been */
    uv_timer_t timer;
    struct kc_operation *in_flight; /* one at a time keeps renewals and the release in order */

    struct kc_buffer seen; /* names of headers, so that none is tried for ever */
    struct kc_digest token, lessee;
    unsigned lessees;
    uint64_t started_ms, searched_ms, renewed_ms;
    uint64_t reading_ms; /* spent on headers */
};

static void advance(struct kc_remote_lookup *lookup);

static uint64_t now_ms(const struct kc_remote_lookup *lookup)
{
    return uv_now(lookup->tier->catalog->loop);
}

static void close_cb(uv_handle_t *timer)
{
    free(timer->data);
}

static void free_lookup(struct kc_remote_lookup *lookup)
{
    kc_family_release(lookup->family);
    kc_buffer_deinit(&lookup->seen);
    uv_close((uv_handle_t *)&lookup->timer, close_cb);
}

static void advance_cb(uv_timer_t *timer)
{
    advance(timer->data);
}

/* From a timer, so that the lookup is never freed under its caller. */
static void advance_in(struct kc_remote_lookup *lookup, uint64_t delay_ms)
{
    uv_timer_start(&lookup->timer, advance_cb, delay_ms, 0);
}

/* If so, the lessee may be this node, for another user whose build must not delay this one. */
static bool is_built_here(const struct kc_remote_lookup *lookup)
{
    KC_LIST_EACH (entry, &lookup->family->entries, struct kc_entry, family_link)
        if (entry->state == KC_ENTRY_BUILDING && entry->record.owner == lookup->key.owner)
            return true;
    return false;
}

static enum state wait_for(struct kc_remote_lookup *lookup, const struct kc_digest *lessee)
{
    if (!kc_digest_equal(lessee, &lookup->lessee) &&
        !kc_digest_equal(lessee, &(struct kc_digest){0})) {
        lookup->lessee = *lessee;
        lookup->lessees++;
        kc_buffer_truncate(&lookup->seen, 0); /* the new lessee may replace a damaged header */
    }
    uint64_t waited_ms = now_ms(lookup) - lookup->started_ms;
    bool overdue = waited_ms >= lookup->tier->catalog->config->cluster_max_wait_ms;
    return overdue || lookup->lessees > MOST_LESSEES || is_built_here(lookup) ? ALONE : WAITING;
}

static enum state take_answer(struct kc_remote_lookup *lookup, struct kc_operation *operation)
{
    kc_buffer_append(&lookup->seen,
                     kc_span_skip(kc_buffer_span(&operation->seen), operation->seen_before));
    if (!kc_list_empty(&operation->found)) {
        kc_family_merge(lookup->family, &operation->found);
        if (lookup->state == ASKING)
            lookup->reading_ms += now_ms(lookup) - lookup->searched_ms;
        return ANSWERED;
    }
    if (lookup->key.passive)
        return ALONE;
    lookup->renewed_ms = now_ms(lookup);
    return kc_digest_equal(&operation->lessee, &lookup->token)
               ? LEASED
               : wait_for(lookup, &operation->lessee);
}

static void operation_cb(struct kc_operation *operation, void *context, int rc)
{
    struct kc_remote_lookup *lookup = context;
    lookup->in_flight = NULL;
    if (rc < 0)
        kc_tier_record_failure(lookup->tier, rc);
    if (operation->kind == KC_OPERATION_RENEW || operation->kind == KC_OPERATION_RELEASE) {
        advance_in(lookup, 0);
        return;
    }
    bool was_waiting = lookup->state == WAITING;
    lookup->state = rc < 0 ? ALONE : take_answer(lookup, operation);

    /* Polling in step with the time waited adds at most a twentieth to it. */
    uint64_t poll_ms = (now_ms(lookup) - lookup->started_ms) / 20;
    poll_ms = KC_MIN(KC_MAX(poll_ms, QUICKEST_POLL_MS), SLOWEST_POLL_MS);
    poll_ms = KC_MAX(poll_ms, lookup->tier->backend->quickest_poll_ms);
    advance_in(lookup, lookup->state == WAITING ? poll_ms : 0);
    if (lookup->state != WAITING || !was_waiting)
        kc_waiters_wake(&lookup->family->waiters);
}

static bool start_operation(struct kc_remote_lookup *lookup, enum kc_operation_kind kind)
{
    struct kc_operation *operation = kc_operation_new();
    if (!operation)
        return false;
    operation->kind = kind;
    operation->background = lookup->background;
    operation->request = lookup->key.request;
    operation->uid = lookup->key.uid;
    operation->owner = lookup->key.owner;
    operation->token = lookup->token;
    operation->lessee = lookup->lessee;
    kc_buffer_append(&operation->seen, kc_buffer_span(&lookup->seen));
    KC_LIST_EACH (entry, &lookup->family->entries, struct kc_entry, family_link) {
        if (kc_record_is_revoked(&entry->record,
                                 &lookup->tier->catalog->config->trusted_publishers))
            continue; /* the tier may have the same bytes from someone else by now */
        struct kc_digest name = kc_header_name(&lookup->tier->endpoint->keys, &entry->record);
        kc_buffer_append(&operation->seen, KC_SPAN_OF(name));
    }
    operation->seen_before = operation->seen.size;
    lookup->in_flight = operation;
    kc_operation_start(operation, lookup->tier, operation_cb, lookup);
    return true;
}

static bool ask(struct kc_remote_lookup *lookup)
{
    if (kc_dispatcher_outage(lookup->tier->dispatcher))
        return false;
    if (lookup->state == WAITING && now_ms(lookup) - lookup->searched_ms < FIND_INTERVAL_MS)
        return start_operation(lookup, KC_OPERATION_POLL);
    lookup->searched_ms = now_ms(lookup);
    return start_operation(lookup, lookup->key.passive ? KC_OPERATION_FIND : KC_OPERATION_CLAIM);
}

/* A build under way keeps the lease even without members, unless its client has long stalled. */
static bool needs_lease(const struct kc_remote_lookup *lookup)
{
    bool needed = lookup->members > 0;
    KC_LIST_EACH (entry, &lookup->family->entries, struct kc_entry, family_link) {
        if (entry->state != KC_ENTRY_BUILDING || entry->builder.uid != lookup->key.uid)
            continue;
        if (entry->builder.stalled &&
            now_ms(lookup) - lookup->started_ms > lookup->tier->endpoint->lease_ms)
            return false;
        needed = true;
    }
    return needed;
}

static void hold_lease(struct kc_remote_lookup *lookup)
{
    uint64_t renewal_ms = lookup->tier->endpoint->lease_ms / RENEWALS_PER_LEASE;
    advance_in(lookup, KC_MIN(renewal_ms, SLOWEST_POLL_MS) / 2);
    if (!needs_lease(lookup)) {
        lookup->state = ANSWERED;
        start_operation(lookup, KC_OPERATION_RELEASE);
    } else if (now_ms(lookup) - lookup->renewed_ms >= renewal_ms) {
        lookup->renewed_ms = now_ms(lookup);
        start_operation(lookup, KC_OPERATION_RENEW);
    }
}

static void advance(struct kc_remote_lookup *lookup)
{
    if (lookup->in_flight)
        return;
    if (lookup->state == LEASED) {
        hold_lease(lookup);
    } else if (lookup->members == 0) {
        kc_map_remove(&lookup->tier->lookups, KC_SPAN_OF(lookup->key));
        free_lookup(lookup);
    } else if ((lookup->state == ASKING || lookup->state == WAITING) && !ask(lookup)) {
        lookup->state = ALONE;
        kc_waiters_wake(&lookup->family->waiters);
    }
}

static struct kc_remote_lookup *join(struct kc_tier *tier, const struct key *key)
{
    struct kc_remote_lookup *lookup = kc_map_get(&tier->lookups, KC_SPAN_OF(*key));
    if (lookup)
        lookup->members++;
    return lookup;
}

static struct kc_remote_lookup *lookup_new(struct kc_tier *tier, const struct key *key,
                                           struct kc_family *family)
{
    KC_CLEANUP(kc_freep) struct kc_remote_lookup *lookup = malloc(sizeof(*lookup));
    if (!lookup)
        return NULL;
    *lookup = (struct kc_remote_lookup){
        .key = *key, .tier = tier, .state = ANSWERED, .members = 1, .background = true};
    if (uv_random(NULL, NULL, &lookup->token, sizeof(lookup->token), 0, NULL) < 0 ||
        kc_map_put(&tier->lookups, KC_SPAN_OF(lookup->key), lookup) < 0)
        return NULL;
    lookup->family = kc_family_retain(family);
    lookup->started_ms = now_ms(lookup);
    uv_timer_init(tier->catalog->loop, &lookup->timer);
    lookup->timer.data = lookup;
    return KC_TAKE(lookup);
}

bool kc_remote_lookup_ask(struct kc_tier *tier, struct kc_remote_lookup **joined,
                          const struct kc_remote_question *question)
{
    struct key key = {question->family->request, question->owner, question->uid, question->passive};
    if (!*joined && !(*joined = join(tier, &key)))
        *joined = lookup_new(tier, &key, question->family);
    struct kc_remote_lookup *lookup = *joined;
    if (!lookup)
        return false;
    lookup->background &= question->background;
    if (!lookup->background && lookup->in_flight)
        kc_dispatcher_make_urgent(&lookup->in_flight->work);

    /* A request may have more entries than a program should wait to have read. */
    if (!question->background && lookup->state != WAITING &&
        lookup->reading_ms > tier->endpoint->timeout_ms)
        return false;
    if (lookup->state == ANSWERED) {
        lookup->state = ASKING;
        advance_in(lookup, 0);
    }
    return lookup->state == ASKING || lookup->state == WAITING;
}

struct kc_remote_lookup *kc_remote_lookup_join(struct kc_tier *tier, const struct kc_label *label)
{
    return join(tier, &(struct key){label->record.request, label->record.owner, label->holder, 0});
}

void kc_remote_lookup_leave(struct kc_remote_lookup *lookup)
{
    if (lookup && --lookup->members == 0)
        advance_in(lookup, 0);
}

bool kc_remote_lookup_is_waiting(const struct kc_remote_lookup *lookup)
{
    return lookup && lookup->state == WAITING;
}

void kc_remote_lookups_end(struct kc_tier *tier)
{
    KC_MAP_EACH (lookup, &tier->lookups, struct kc_remote_lookup)
        free_lookup(lookup);
    kc_map_deinit(&tier->lookups);
}
