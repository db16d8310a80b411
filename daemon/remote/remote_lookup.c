#include "daemon/remote/remote_lookup.h"

#include "common/base/error.h"
#include "daemon/remote/operation.h"

#define QUICKEST_POLL_MS 20
#define SLOWEST_POLL_MS 500
#define LOOK_MS (5 * KC_SECOND_MS) /* a holder may build several versions under one lease */
#define RENEWALS_PER_LEASE 4

/* If builds fail or differ, the nodes must not take turns at them one by one. */
#define MOST_HOLDERS 3

enum state {
    ANSWERED, /* entries came, and the lookups try them */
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

struct kc_inquiry {
    struct key key;
    struct kc_tier *tier;
    struct kc_family *family;
    enum state state;
    unsigned members;
    uv_timer_t timer;
    bool visiting; /* one visit at a time keeps renewals and the release in order */

    struct kc_buffer seen; /* names of cards, so that none is tried for ever */
    struct kc_digest token, holder;
    unsigned holders;
    uint64_t started_ms, looked_ms, renewed_ms;
};

static void advance(struct kc_inquiry *inquiry);

static uint64_t now_ms(const struct kc_inquiry *inquiry)
{
    return uv_now(inquiry->tier->catalog->loop);
}

static void close_cb(uv_handle_t *timer)
{
    free(timer->data);
}

static void free_inquiry(struct kc_inquiry *inquiry)
{
    kc_family_release(inquiry->family);
    kc_buffer_deinit(&inquiry->seen);
    uv_close((uv_handle_t *)&inquiry->timer, close_cb);
}

static void advance_cb(uv_timer_t *timer)
{
    advance(timer->data);
}

/* Never at once, so that no caller sees the inquiry go. */
static void advance_in(struct kc_inquiry *inquiry, uint64_t delay_ms)
{
    uv_timer_start(&inquiry->timer, advance_cb, delay_ms, 0);
}

static void add_entries(struct kc_inquiry *inquiry, struct kc_list *found)
{
    KC_LIST_EACH (entry, found, struct kc_entry, family_link) {
        bool known = kc_family_find(inquiry->family, &entry->record);
        kc_list_remove(&entry->family_link);
        if (!known)
            kc_family_add(inquiry->family, entry);
        kc_entry_unref(entry);
    }
}

/* The lease may then be this node's, for another user, whose queue and pace must hold up nobody. */
static bool is_built_here(const struct kc_inquiry *inquiry)
{
    KC_LIST_EACH (entry, &inquiry->family->entries, struct kc_entry, family_link)
        if (entry->state == KC_ENTRY_BUILDING && entry->record.owner == inquiry->key.owner)
            return true;
    return false;
}

static enum state wait_for(struct kc_inquiry *inquiry, const struct kc_digest *holder)
{
    if (!kc_digest_equal(holder, &inquiry->holder) &&
        !kc_digest_equal(holder, &(struct kc_digest){0})) {
        inquiry->holder = *holder;
        inquiry->holders++;
        kc_buffer_truncate(&inquiry->seen, 0); /* it may be replacing a card that was spoilt */
    }
    uint64_t waited_ms = now_ms(inquiry) - inquiry->started_ms;
    bool tired = waited_ms >= inquiry->tier->catalog->config->cluster_max_wait_ms;
    return tired || inquiry->holders > MOST_HOLDERS || is_built_here(inquiry) ? ALONE : WAITING;
}

static enum state take_answer(struct kc_inquiry *inquiry, struct kc_visit *visit)
{
    kc_buffer_append(&inquiry->seen,
                     kc_span_skip(kc_buffer_span(&visit->seen), visit->seen_before));
    if (!kc_list_empty(&visit->found)) {
        add_entries(inquiry, &visit->found);
        return ANSWERED;
    }
    if (inquiry->key.passive)
        return ALONE;
    inquiry->renewed_ms = now_ms(inquiry);
    return kc_digest_equal(&visit->holder, &inquiry->token) ? LEASED
                                                            : wait_for(inquiry, &visit->holder);
}

static void visit_cb(struct kc_visit *visit, void *context, int rc)
{
    struct kc_inquiry *inquiry = context;
    inquiry->visiting = false;
    if (rc < 0)
        kc_tier_note_failure(inquiry->tier, rc);
    if (visit->purpose == KC_VISIT_RENEW || visit->purpose == KC_VISIT_RELEASE) {
        advance_in(inquiry, 0);
        return;
    }
    inquiry->state = rc < 0 ? ALONE : take_answer(inquiry, visit);

    /* Polling in step with the time waited adds at most a twentieth to it. */
    uint64_t poll_ms = (now_ms(inquiry) - inquiry->started_ms) / 20;
    poll_ms = KC_MIN(KC_MAX(poll_ms, QUICKEST_POLL_MS), SLOWEST_POLL_MS);
    advance_in(inquiry, inquiry->state == WAITING ? poll_ms : 0);
    if (inquiry->state != WAITING)
        kc_waiters_wake(&inquiry->family->waiters);
}

static bool start_visit(struct kc_inquiry *inquiry, enum kc_visit_purpose purpose)
{
    struct kc_visit *visit = kc_visit_new();
    if (!visit)
        return false;
    visit->purpose = purpose;
    visit->request = inquiry->key.request;
    visit->uid = inquiry->key.uid;
    visit->owner = inquiry->key.owner;
    visit->token = inquiry->token;
    visit->holder = inquiry->holder;
    kc_buffer_append(&visit->seen, kc_buffer_span(&inquiry->seen));
    KC_LIST_EACH (entry, &inquiry->family->entries, struct kc_entry, family_link) {
        struct kc_digest name = kc_card_name(&inquiry->tier->site->keys, &entry->record);
        kc_buffer_append(&visit->seen, KC_SPAN_OF(name));
    }
    visit->seen_before = visit->seen.size;
    inquiry->visiting = true;
    kc_visit_start(visit, inquiry->tier, visit_cb, inquiry);
    return true;
}

static bool ask(struct kc_inquiry *inquiry)
{
    if (kc_crew_outage(inquiry->tier->crew))
        return false;
    if (inquiry->state == WAITING && now_ms(inquiry) - inquiry->looked_ms < LOOK_MS)
        return start_visit(inquiry, KC_VISIT_POLL);
    inquiry->looked_ms = now_ms(inquiry);
    return start_visit(inquiry, inquiry->key.passive ? KC_VISIT_LOOK : KC_VISIT_CLAIM);
}

/* A build by a client outlives its lookup. A client that dawdles must not hold up the cluster. */
static bool needs_lease(const struct kc_inquiry *inquiry)
{
    bool needed = inquiry->members > 0;
    KC_LIST_EACH (entry, &inquiry->family->entries, struct kc_entry, family_link) {
        if (entry->state != KC_ENTRY_BUILDING || entry->builder.uid != inquiry->key.uid)
            continue;
        if (entry->builder.stalled &&
            now_ms(inquiry) - inquiry->started_ms > inquiry->tier->site->lease_ms)
            return false;
        needed = true;
    }
    return needed;
}

static void hold_lease(struct kc_inquiry *inquiry)
{
    uint64_t renewal_ms = inquiry->tier->site->lease_ms / RENEWALS_PER_LEASE;
    advance_in(inquiry, KC_MIN(renewal_ms, SLOWEST_POLL_MS) / 2);
    if (!needs_lease(inquiry)) {
        inquiry->state = ANSWERED;
        start_visit(inquiry, KC_VISIT_RELEASE);
    } else if (now_ms(inquiry) - inquiry->renewed_ms >= renewal_ms) {
        inquiry->renewed_ms = now_ms(inquiry);
        start_visit(inquiry, KC_VISIT_RENEW);
    }
}

static void advance(struct kc_inquiry *inquiry)
{
    if (inquiry->visiting)
        return;
    if (inquiry->state == LEASED) {
        hold_lease(inquiry);
    } else if (inquiry->members == 0) {
        kc_map_remove(&inquiry->tier->inquiries, KC_SPAN_OF(inquiry->key));
        free_inquiry(inquiry);
    } else if ((inquiry->state == ASKING || inquiry->state == WAITING) && !ask(inquiry)) {
        inquiry->state = ALONE;
        kc_waiters_wake(&inquiry->family->waiters);
    }
}

static struct kc_inquiry *join(struct kc_tier *tier, const struct key *key)
{
    struct kc_inquiry *inquiry = kc_map_get(&tier->inquiries, KC_SPAN_OF(*key));
    if (inquiry)
        inquiry->members++;
    return inquiry;
}

static struct kc_inquiry *inquiry_new(struct kc_tier *tier, const struct key *key,
                                      struct kc_family *family)
{
    KC_CLEANUP(kc_freep) struct kc_inquiry *inquiry = malloc(sizeof(*inquiry));
    if (!inquiry)
        return NULL;
    *inquiry = (struct kc_inquiry){.key = *key, .tier = tier, .state = ANSWERED, .members = 1};
    if (uv_random(NULL, NULL, &inquiry->token, sizeof(inquiry->token), 0, NULL) < 0 ||
        kc_map_put(&tier->inquiries, KC_SPAN_OF(inquiry->key), inquiry) < 0)
        return NULL;
    inquiry->family = kc_family_retain(family);
    inquiry->started_ms = now_ms(inquiry);
    uv_timer_init(tier->catalog->loop, &inquiry->timer);
    inquiry->timer.data = inquiry;
    return KC_TAKE(inquiry);
}

bool kc_tier_consult(struct kc_tier *tier, struct kc_inquiry **joined,
                     const struct kc_question *question)
{
    struct key key = {question->family->request, question->owner, question->uid, question->passive};
    if (!*joined && !(*joined = join(tier, &key)))
        *joined = inquiry_new(tier, &key, question->family);
    struct kc_inquiry *inquiry = *joined;
    if (!inquiry)
        return false;
    if (inquiry->state == ANSWERED) {
        inquiry->state = ASKING;
        advance_in(inquiry, 0);
    }
    return inquiry->state == ASKING || inquiry->state == WAITING;
}

struct kc_inquiry *kc_inquiry_join(struct kc_tier *tier, const struct kc_label *label)
{
    return join(tier, &(struct key){label->record.request, label->record.owner, label->holder, 0});
}

void kc_inquiry_leave(struct kc_inquiry *inquiry)
{
    if (inquiry && --inquiry->members == 0)
        advance_in(inquiry, 0);
}

bool kc_inquiry_is_waiting(const struct kc_inquiry *inquiry)
{
    return inquiry && inquiry->state == WAITING;
}

void kc_inquiries_end(struct kc_tier *tier)
{
    KC_MAP_EACH (inquiry, &tier->inquiries, struct kc_inquiry)
        free_inquiry(inquiry);
    kc_map_deinit(&tier->inquiries);
}
