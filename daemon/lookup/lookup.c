#include "daemon/lookup/lookup.h"

#include "common/base/units.h"
#include "common/fs/paths.h"
#include "daemon/lookup/deliver.h"
#include "daemon/lookup/lease.h"
#include "daemon/lookup/miss.h"
#include "daemon/lookup/search.h"
#include "daemon/nvrtc/compile.h"

#define HEARTBEAT_MS KC_SECOND_MS
#define REASON_WAIT_MS KC_SECOND_MS /* for the store, before a result goes without */

enum state {
    IDENTIFYING, /* which compiler is meant? */
    KEYING,      /* which request is it, then? */
    SEARCHING,   /* is there an entry still to try? */
    MATCHING,    /* are the client's files those of its trace? */
    MISSED,      /* has another node built it? If not, who is to? */
    PUBLISHING,  /* in place of those three: is there a lease for what the client has built? */
    BUILDING,
    DELIVERING, /* is the artifact in memory, on disk or in the tier? */
    DONE,
};

struct kc_lookup {
    struct kc_list link;
    kc_lookup_ended_fn *ended;
    void *context;

    uint64_t id; /* by which it can be canceled */
    enum state state;
    bool stepping, woken;
    uint64_t started_ms, ticked_ms;
    uint64_t moved_ms; /* the latest tick at which it was not waiting for a disk */
    char status[64];   /* as the client was last told */

    struct kc_query query;
    struct kc_search search;
    struct kc_miss miss;
    struct kc_builder *builder; /* or NULL */
};

/* The one that it builds or tries, or NULL. */
static struct kc_entry *entry_of(const struct kc_lookup *lookup)
{
    return lookup->builder ? lookup->builder->pending.entry : lookup->search.entry;
}

static void enter(struct kc_lookup *lookup, enum state state)
{
    lookup->state = state == SEARCHING && lookup->query.publishing ? PUBLISHING : state;
    lookup->query.step_ms = kc_query_now_ms(&lookup->query);
    lookup->woken = true;
}

static int identify(struct kc_lookup *lookup)
{
    return kc_query_identify(&lookup->query);
}

static int key(struct kc_lookup *lookup)
{
    return kc_query_key(&lookup->query);
}

static int search(struct kc_lookup *lookup)
{
    kc_builder_free(KC_TAKE(lookup->builder));
    kc_memory_wait_end(&lookup->miss.memory, &lookup->query);
    kc_search_drop_candidate(&lookup->search);
    lookup->query.files.confirmed = false;
    return kc_search_pick(&lookup->search, &lookup->query);
}

static int match(struct kc_lookup *lookup)
{
    return kc_search_match(&lookup->search, &lookup->query);
}

static int miss(struct kc_lookup *lookup)
{
    /* The tier or another lookup may have added an entry while this one waited here. */
    if (kc_search_best(&lookup->search, &lookup->query, NULL))
        return KC_STEP_MISS;
    return kc_miss_step(&lookup->miss, &lookup->query, kc_buffer_text(&lookup->search.mismatch),
                        &lookup->builder);
}

static int publish(struct kc_lookup *lookup)
{
    struct kc_query *query = &lookup->query;
    if (lookup->builder && lookup->builder->pending.family != query->family)
        kc_builder_free(KC_TAKE(lookup->builder)); /* the lease was for something else */
    if (!kc_query_has_family(query))
        return kc_query_wait(query, &query->family->waiters);
    int rc = lookup->builder ? 0 : kc_lease_start(&lookup->builder, query, 0);
    return rc < 0 ? rc : KC_STEP_DONE;
}

static int build(struct kc_lookup *lookup)
{
    /* While this build is queued, another user's build of the same request may start. */
    struct kc_entry *entry = entry_of(lookup);
    const struct kc_entry *other =
        entry->builder.queued ? kc_search_best(&lookup->search, &lookup->query, entry) : NULL;
    if (other && !other->builder.queued)
        return KC_STEP_MISS;

    int rc = lookup->builder->type->step(lookup->builder, &lookup->query);
    if (rc == KC_STEP_DONE || entry->state == KC_ENTRY_FAILED) {
        kc_explanation_free(lookup->miss.explanation);
        lookup->miss.explanation =
            kc_explanation_record(&lookup->query, kc_buffer_span(&lookup->search.mismatch), entry);
    }
    return rc;
}

static int deliver(struct kc_lookup *lookup)
{
    const struct kc_explanation *explanation = lookup->builder ? lookup->miss.explanation : NULL;
    const char *reason = explanation ? kc_explanation_reason(explanation) : NULL;
    if (explanation && !reason &&
        kc_query_now_ms(&lookup->query) - lookup->query.step_ms < REASON_WAIT_MS)
        return KC_STEP_WAIT;
    return kc_deliver(&lookup->query, entry_of(lookup),
                      lookup->builder ? KC_OUTCOME_COMPILED : lookup->search.outcome, reason);
}

static const struct {
    int (*step)(struct kc_lookup *lookup);
    const char *status;
    enum state after_done, after_miss;
} states[] = {
    [IDENTIFYING] = {identify, "identifying the compiler", KEYING, DONE},
    [KEYING] = {key, "looking up", SEARCHING, DONE},
    [SEARCHING] = {search, "looking up", MATCHING, MISSED},
    [MATCHING] = {match, "checking files", DELIVERING, SEARCHING},
    [MISSED] = {miss, "preparing", BUILDING, SEARCHING},
    [PUBLISHING] = {publish, "publishing", BUILDING, DONE},
    [BUILDING] = {build, NULL, DELIVERING, SEARCHING},
    [DELIVERING] = {deliver, "delivering", DONE, SEARCHING},
};

static void end(struct kc_lookup *lookup, int rc)
{
    const struct kc_query *query = &lookup->query;
    if (rc < 0) {
        KC_BUFFER(error);
        kc_put_error(&error, rc, kc_error_text(rc));
        if (query->files.toolkit)
            kc_buffer_append(&error, kc_buffer_span(&query->files.toolkit->found.install.folders));
        kc_channel_send(query->peer->channel, query->transient ? KC_MSG_RETRY : KC_MSG_ERROR,
                        &error, NULL);
    }
    lookup->ended(lookup->context, rc);
}

void kc_lookup_resume(struct kc_lookup *lookup)
{
    /* A step can wake its own lookup, as when a slot is free at once. */
    lookup->woken = true;
    if (lookup->stepping)
        return;
    lookup->stepping = true;
    int rc = 0;
    while (rc >= 0 && lookup->woken && lookup->state != DONE &&
           !kc_client_files_is_busy(&lookup->query.files)) {
        lookup->woken = false;
        kc_list_remove(&lookup->query.waiter.link);
        kc_error_forget();
        rc = states[lookup->state].step(lookup);
        if (rc == KC_STEP_DONE)
            enter(lookup, states[lookup->state].after_done);
        else if (rc == KC_STEP_MISS)
            enter(lookup, states[lookup->state].after_miss);
    }
    if (rc < 0 || lookup->state == DONE)
        end(lookup, KC_MIN(rc, 0));
    else
        lookup->stepping = false;
}

static void wake(struct kc_waiter *waiter)
{
    kc_lookup_resume(KC_CONTAINER(waiter, struct kc_lookup, query.waiter));
}

static void files_answered(struct kc_client_files *files, int rc)
{
    struct kc_lookup *lookup = KC_CONTAINER(files, struct kc_lookup, query.files);
    if (rc < 0)
        end(lookup, rc);
    else
        kc_lookup_resume(lookup);
}

int kc_lookup_new(struct kc_lookup **out, struct kc_services *services, const struct kc_peer *peer,
                  enum kc_message_type type, struct kc_blob *message, struct kc_lookup *leased,
                  kc_lookup_ended_fn *ended, void *context)
{
    struct kc_lookup *lookup = malloc(sizeof(*lookup));
    if (!lookup)
        return kc_fail_memory();
    uint64_t now_ms = uv_now(services->loop);
    *lookup = (struct kc_lookup){
        .ended = ended, .context = context, .started_ms = now_ms, .moved_ms = now_ms};
    int rc = kc_query_init(&lookup->query, services, peer, type, message);
    if (rc < 0) {
        kc_lookup_free(lookup);
        return rc;
    }
    lookup->id = leased ? leased->id : ++services->last_lookup_id;
    lookup->query.waiter.wake = wake;
    lookup->query.files.answered = files_answered;
    if (leased) {
        lookup->builder = KC_TAKE(leased->builder);
        lookup->miss.remote = KC_TAKE(leased->miss.remote);
        lookup->search.mismatch = kc_buffer_move(&leased->search.mismatch);
    }
    kc_list_append(&services->lookups, &lookup->link);
    *out = lookup;
    return 0;
}

void kc_lookup_free(struct kc_lookup *lookup)
{
    if (!lookup)
        return;
    lookup->stepping = true; /* so that nothing resumes it */
    kc_list_remove(&lookup->link);
    kc_miss_deinit(&lookup->miss, &lookup->query);
    kc_search_deinit(&lookup->search);
    kc_query_deinit(&lookup->query);
    kc_builder_free(lookup->builder); /* last, so that whoever takes over finds the charges freed */
    free(lookup);
}

int kc_lookup_receive(struct kc_lookup *lookup, enum kc_message_type type, struct kc_blob *body)
{
    return kc_client_files_receive(&lookup->query.files, type, kc_blob_span(body));
}

void kc_lookup_receive_heartbeat(struct kc_lookup *lookup, struct kc_blob *body)
{
    if (kc_memory_wait_report(&lookup->miss.memory, kc_blob_span(body)))
        kc_lookup_resume(lookup);
}

bool kc_lookup_awaits_client(const struct kc_lookup *lookup)
{
    return lookup->query.files.question || kc_lookup_holds_lease(lookup) ||
           kc_memory_wait_awaits_client(&lookup->miss.memory);
}

bool kc_lookup_holds_lease(const struct kc_lookup *lookup)
{
    return lookup->state == BUILDING && entry_of(lookup)->builder.leased &&
           !lookup->query.publishing;
}

static bool is_following(const struct kc_lookup *lookup)
{
    return lookup->state == MATCHING && entry_of(lookup)->state == KC_ENTRY_BUILDING;
}

static bool awaits_other_node(const struct kc_lookup *lookup)
{
    return lookup->state == MISSED && kc_remote_lookup_is_waiting(lookup->miss.remote);
}

static bool awaits_memory(const struct kc_lookup *lookup)
{
    return lookup->state == MISSED && lookup->miss.memory.asked;
}

bool kc_lookup_depends_on_lease(const struct kc_lookup *lookup)
{
    return kc_lookup_holds_lease(lookup) || awaits_other_node(lookup) || awaits_memory(lookup) ||
           (is_following(lookup) && entry_of(lookup)->builder.leased);
}

static const char *status_of(const struct kc_lookup *lookup)
{
    return lookup->state == BUILDING ? lookup->builder->status : states[lookup->state].status;
}

static void describe(const struct kc_lookup *lookup, char *out, size_t room)
{
    const struct kc_reservation *reservation = &lookup->miss.memory.reservation;
    if (awaits_other_node(lookup))
        snprintf(out, room, "waiting for another node");
    else if (kc_reservation_is_queued(reservation) && kc_reservation_blocker(reservation))
        snprintf(out, room, "waiting for memory behind %d", kc_reservation_blocker(reservation));
    else if (kc_reservation_is_queued(reservation))
        snprintf(out, room, "waiting for memory");
    else if (!is_following(lookup))
        snprintf(out, room, "%s", status_of(lookup));
    else if (entry_of(lookup)->builder.uid == lookup->query.peer->user->uid)
        snprintf(out, room, "waiting for process %d", entry_of(lookup)->builder.pid);
    else
        snprintf(out, room, "waiting for the same build");
}

static void send_heartbeat(struct kc_lookup *lookup)
{
    struct kc_channel *channel = lookup->query.peer->channel;
    char status[sizeof(lookup->status)];
    describe(lookup, status, sizeof(status));
    if (kc_lookup_awaits_client(lookup) || kc_channel_is_busy(channel) ||
        (strcmp(status, lookup->status) == 0 &&
         kc_query_now_ms(&lookup->query) - kc_channel_active_ms(channel) < HEARTBEAT_MS))
        return;
    memcpy(lookup->status, status, sizeof(status));
    KC_BUFFER(fields);
    kc_put_text(&fields, KC_TAG_TEXT, status);
    if (kc_reservation_is_queued(&lookup->miss.memory.reservation))
        kc_put_number(&fields, KC_TAG_MEASURE, true); /* which shows that it is not suspended */
    kc_channel_send(channel, KC_MSG_WAIT, &fields, NULL);
}

/* For a toolchain's files, or for one of libuv's threads, all of which may be stuck on those. */
static bool awaits_disk(const struct kc_lookup *lookup)
{
    const struct kc_entry *entry = entry_of(lookup);
    if (lookup->query.files.local_read)
        return true;
    if (kc_lookup_awaits_client(lookup) || awaits_memory(lookup))
        return false;
    if (entry)
        return entry->state == KC_ENTRY_BUILDING && entry->saving;
    return lookup->state <= KEYING || (lookup->state == MISSED && !lookup->miss.remote);
}

void kc_lookup_tick(struct kc_lookup *lookup)
{
    uint64_t now_ms = kc_query_now_ms(&lookup->query);
    uint64_t limit_ms = lookup->query.services->config->disk_timeout_ms;
    if (!awaits_disk(lookup) || now_ms - lookup->ticked_ms > KC_SUSPENSION_MS)
        lookup->moved_ms = now_ms;
    lookup->ticked_ms = now_ms;
    if (now_ms - lookup->moved_ms > limit_ms) {
        end(lookup,
            kc_fail(KC_ETIMEOUT, "the daemon waited %s for a disk while %s (server.disk_timeout)",
                    kc_format_ms(limit_ms).text, status_of(lookup)));
        return;
    }
    send_heartbeat(lookup);
    if (lookup->state == BUILDING && lookup->builder->type->tick)
        lookup->builder->type->tick(lookup->builder, &lookup->query);
    if (lookup->state > KEYING && (lookup->state != MISSED || awaits_memory(lookup)))
        kc_lookup_resume(lookup);
}

static bool awaits_slot(const struct kc_lookup *lookup)
{
    return lookup->state == BUILDING && entry_of(lookup)->builder.queued;
}

static bool is_followed(const struct kc_lookup *lookup)
{
    KC_LIST_EACH (other, &lookup->query.services->lookups, struct kc_lookup, link)
        if (!other->query.speculative && is_following(other) && entry_of(other) == entry_of(lookup))
            return true;
    return false;
}

static bool is_in_way_of(const struct kc_lookup *lookup, const struct kc_lookup *waiting)
{
    if (awaits_slot(waiting))
        return lookup->state == BUILDING && !entry_of(lookup)->builder.queued &&
               !entry_of(lookup)->builder.leased && !entry_of(lookup)->saving;
    return lookup->miss.memory.reservation.pool == waiting->miss.memory.reservation.pool;
}

/* The latest, which has the least work to lose. */
static struct kc_lookup *find_preemptible(struct kc_services *services)
{
    struct kc_lookup *found = NULL;
    KC_LIST_EACH (waiting, &services->lookups, struct kc_lookup, link) {
        if (found || waiting->query.background ||
            !(awaits_slot(waiting) || kc_reservation_is_queued(&waiting->miss.memory.reservation)))
            continue;
        KC_LIST_EACH (lookup, &services->lookups, struct kc_lookup, link)
            if (lookup->query.speculative && is_in_way_of(lookup, waiting) && !is_followed(lookup))
                found = lookup;
    }
    return found;
}

void kc_lookups_preempt(struct kc_services *services)
{
    for (struct kc_lookup *lookup; (lookup = find_preemptible(services));)
        end(lookup, kc_fail(KC_EABORTED, "it gave way to a build that a program waits for"));
}

static struct kc_activity activity_of(const struct kc_lookup *lookup, const char *status)
{
    const struct kc_query *query = &lookup->query;
    const struct kc_reservation *reservation = &lookup->miss.memory.reservation;
    return (struct kc_activity){.id = lookup->id,
                                .uid = query->peer->user->uid,
                                .pid = query->peer->pid,
                                .name = kc_path_base(query->spec.name),
                                .status = status,
                                .memory_bytes =
                                    reservation->pool ? kc_reservation_bytes(reservation) : 0,
                                .elapsed_ms = kc_query_now_ms(query) - lookup->started_ms};
}

void kc_lookups_each(struct kc_services *services,
                     void (*visit)(void *, const struct kc_activity *), void *context)
{
    KC_LIST_EACH (lookup, &services->lookups, struct kc_lookup, link) {
        char status[sizeof(lookup->status)];
        describe(lookup, status, sizeof(status));
        struct kc_activity activity = activity_of(lookup, status);
        visit(context, &activity);
    }
}

static void cancel(struct kc_lookup *lookup, uid_t canceler)
{
    struct kc_query *query = &lookup->query;
    int rc = kc_fail(KC_EABORTED, "the build was canceled by %s (kerncache cancel)",
                     canceler == query->peer->user->uid ? "its user" : "an administrator");
    if (lookup->state == BUILDING)
        rc = kc_pending_entry_fail(&lookup->builder->pending, query, rc);
    end(lookup, rc);
}

size_t kc_lookups_cancel(struct kc_services *services, uid_t canceler,
                         bool (*is_chosen)(void *, const struct kc_activity *), void *context)
{
    /* All are stopped first, since the end of one resumes others. */
    struct kc_list chosen;
    kc_list_init(&chosen);
    KC_LIST_EACH (lookup, &services->lookups, struct kc_lookup, link) {
        struct kc_activity activity = activity_of(lookup, "");
        if (is_chosen(context, &activity)) {
            lookup->stepping = true;
            kc_list_append(&chosen, &lookup->link);
        }
    }
    size_t count = 0;
    for (; !kc_list_empty(&chosen); count++)
        cancel(KC_LIST_FIRST(&chosen, struct kc_lookup, link), canceler);
    return count;
}
