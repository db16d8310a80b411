#include "daemon/lookup/lookup.h"

#include <assert.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/units.h"
#include "common/fs/paths.h"
#include "daemon/lookup/steps.h"

#define HEARTBEAT_MS KC_SECOND_MS
#define TO(state) (1U << KC_LOOKUP_##state)

static const struct state {
    int (*step)(struct kc_lookup *lookup);
    unsigned successors;
    const char *status;
} states[] = {
    [KC_LOOKUP_IDENTIFYING] = {kc_lookup_identify, TO(KEYING), "identifying the compiler"},
    [KC_LOOKUP_KEYING] = {kc_lookup_key, TO(SEARCHING) | TO(PUBLISHING), "looking up"},
    [KC_LOOKUP_SEARCHING] = {kc_lookup_search, TO(CONFIRMING) | TO(MATCHING) | TO(MISSED),
                             "looking up"},
    [KC_LOOKUP_CONFIRMING] = {kc_lookup_confirm, TO(MATCHING) | TO(DELIVERING), "checking files"},
    [KC_LOOKUP_MATCHING] = {kc_lookup_match, TO(SEARCHING) | TO(DELIVERING), "checking files"},
    [KC_LOOKUP_MISSED] = {kc_lookup_miss, TO(SEARCHING) | TO(QUEUED) | TO(LEASED), "preparing"},
    [KC_LOOKUP_QUEUED] = {kc_lookup_await_slot, TO(SEARCHING) | TO(PREPARING), "queued"},
    [KC_LOOKUP_PREPARING] = {kc_lookup_prepare, TO(COMPILING), "building"},
    [KC_LOOKUP_COMPILING] = {kc_lookup_compile, TO(SEARCHING) | TO(DELIVERING), "building"},
    [KC_LOOKUP_LEASED] = {kc_lookup_await_client, 0, "building under a lease"},
    [KC_LOOKUP_PUBLISHING] = {kc_lookup_publish, TO(DELIVERING), "publishing"},
    [KC_LOOKUP_DELIVERING] = {kc_lookup_deliver, TO(SEARCHING) | TO(DONE), "delivering"},
    [KC_LOOKUP_DONE] = {NULL, 0, "done"},
};

int kc_lookup_go(struct kc_lookup *lookup, enum kc_lookup_state state)
{
    assert(states[lookup->state].successors & 1U << state);
    lookup->state = state;
    lookup->state_ms = uv_now(lookup->builds->loop);
    lookup->woken = true;
    return 0;
}

int kc_lookup_wait(struct kc_lookup *lookup, struct kc_list *waiters)
{
    kc_list_append(waiters, &lookup->waiter.link);
    return 0;
}

bool kc_lookup_is_overdue(const struct kc_lookup *lookup)
{
    return uv_now(lookup->builds->loop) - lookup->state_ms >
           lookup->builds->config->disk_timeout_ms;
}

bool kc_lookup_has_family(struct kc_lookup *lookup)
{
    return lookup->family->loaded |= kc_lookup_is_overdue(lookup);
}

static void end(struct kc_lookup *lookup, int rc)
{
    if (rc < 0) {
        KC_BUFFER(error);
        kc_put_error(&error, rc, kc_error_message());
        if (lookup->witness.toolkit)
            kc_buffer_append(&error,
                             kc_buffer_span(&lookup->witness.toolkit->found.install.folders));
        kc_channel_send(lookup->peer->channel, lookup->retry ? KC_MSG_RETRY : KC_MSG_ERROR, &error,
                        NULL);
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
    while (rc == 0 && lookup->woken && lookup->state != KC_LOOKUP_DONE &&
           !kc_witness_is_busy(&lookup->witness)) {
        lookup->woken = false;
        kc_list_remove(&lookup->waiter.link);
        rc = states[lookup->state].step(lookup);
    }
    if (rc < 0 || lookup->state == KC_LOOKUP_DONE)
        end(lookup, rc);
    else
        lookup->stepping = false;
}

static void wake(struct kc_waiter *waiter)
{
    kc_lookup_resume(KC_CONTAINER(waiter, struct kc_lookup, waiter));
}

static void witness_answered(struct kc_witness *witness, int rc)
{
    struct kc_lookup *lookup = KC_CONTAINER(witness, struct kc_lookup, witness);
    if (rc < 0)
        end(lookup, rc);
    else
        kc_lookup_resume(lookup);
}

int kc_lookup_new(struct kc_lookup **out, struct kc_builds *builds, const struct kc_peer *peer,
                  enum kc_message_type type, struct kc_blob *message, struct kc_lookup *leased,
                  kc_lookup_ended_fn *ended, void *context)
{
    struct kc_span fields = kc_blob_span(message);
    KC_CLEANUP(kc_charge_deinit) struct kc_charge charge = {0};
    struct kc_spec spec;
    int rc = kc_fields_check(fields);
    if (rc == 0)
        rc = kc_spec_parse(&spec, kc_get(fields, KC_TAG_SPEC));
    if (rc == 0)
        rc = kc_user_charge(peer->user, &charge, sizeof(struct kc_lookup) + fields.size);
    if (rc < 0)
        return rc;
    struct kc_lookup *lookup = malloc(sizeof(*lookup));
    if (!lookup)
        return kc_fail_memory();

    *lookup = (struct kc_lookup){
        .builds = builds,
        .peer = peer,
        .ended = ended,
        .context = context,
        .waiter.wake = wake,
        .started_ms = uv_now(builds->loop),
        .moved_ms = uv_now(builds->loop),
        .message = kc_blob_ref(message),
        .charge = kc_charge_move(&charge),
        .spec = spec,
        .publishing = type == KC_MSG_PUBLISH,
        .background = kc_get_number(fields, KC_TAG_BACKGROUND),
        .explaining = kc_get_number(fields, KC_TAG_EXPLAIN),
        .no_build = kc_get_number(fields, KC_TAG_NO_BUILD),
        .witness = {.registry = builds->registry, .peer = peer, .answered = witness_answered},
    };
    if (leased) {
        lookup->family = KC_TAKE(leased->family);
        lookup->inquiry = KC_TAKE(leased->inquiry);
        lookup->entry = KC_TAKE(leased->entry);
        lookup->mismatch = kc_buffer_move(&leased->mismatch);
        lookup->building = true;
        leased->building = false;
    }
    kc_list_append(&builds->lookups, &lookup->link);
    *out = lookup;
    return 0;
}

void kc_lookup_free(struct kc_lookup *lookup)
{
    if (!lookup)
        return;
    lookup->stepping = true; /* for good */
    kc_list_remove(&lookup->link);
    kc_list_remove(&lookup->waiter.link);
    kc_errand_disown(lookup->hashing);
    kc_explanation_disown(lookup->explanation);
    kc_witness_deinit(&lookup->witness);
    kc_charge_deinit(&lookup->charge);
    kc_lookup_drop_entry(lookup);
    kc_inquiry_leave(lookup->inquiry);
    kc_family_release(lookup->family);
    kc_toolchain_unref(lookup->toolchain);
    kc_buffer_deinit(&lookup->rejected);
    kc_buffer_deinit(&lookup->mismatch);
    kc_blob_unref(lookup->message);
    free(lookup);
}

int kc_lookup_receive(struct kc_lookup *lookup, enum kc_message_type type, struct kc_blob *body)
{
    return kc_witness_receive(&lookup->witness, type, kc_blob_span(body));
}

bool kc_lookup_awaits_client(const struct kc_lookup *lookup)
{
    return lookup->witness.question || kc_lookup_holds_lease(lookup);
}

bool kc_lookup_holds_lease(const struct kc_lookup *lookup)
{
    return lookup->state == KC_LOOKUP_LEASED;
}

static bool is_following(const struct kc_lookup *lookup)
{
    return lookup->state == KC_LOOKUP_MATCHING && lookup->entry->state == KC_ENTRY_BUILDING;
}

static bool awaits_other_node(const struct kc_lookup *lookup)
{
    return lookup->state == KC_LOOKUP_MISSED && kc_inquiry_is_waiting(lookup->inquiry);
}

bool kc_lookup_depends_on_lease(const struct kc_lookup *lookup)
{
    return kc_lookup_holds_lease(lookup) || awaits_other_node(lookup) ||
           (is_following(lookup) && lookup->entry->builder.leased);
}

static void describe(const struct kc_lookup *lookup, char *out, size_t room)
{
    if (awaits_other_node(lookup))
        snprintf(out, room, "waiting for another node");
    else if (!is_following(lookup))
        snprintf(out, room, "%s", states[lookup->state].status);
    else if (lookup->entry->builder.uid == lookup->peer->user->uid)
        snprintf(out, room, "waiting for process %d", lookup->entry->builder.pid);
    else
        snprintf(out, room, "waiting for the same build");
}

static void send_heartbeat(struct kc_lookup *lookup)
{
    struct kc_channel *channel = lookup->peer->channel;
    char status[sizeof(lookup->status)];
    describe(lookup, status, sizeof(status));
    if (kc_lookup_awaits_client(lookup) || kc_channel_is_busy(channel) ||
        (strcmp(status, lookup->status) == 0 &&
         uv_now(lookup->builds->loop) - kc_channel_active_ms(channel) < HEARTBEAT_MS))
        return;
    memcpy(lookup->status, status, sizeof(status));
    KC_BUFFER(fields);
    kc_put_text(&fields, KC_TAG_TEXT, status);
    kc_channel_send(channel, KC_MSG_WAIT, &fields, NULL);
}

/* For a toolchain's files, or for a thread of the pool, all of which may be stuck on them. */
static bool awaits_disk(const struct kc_lookup *lookup)
{
    if (lookup->witness.look)
        return true;
    if (kc_lookup_awaits_client(lookup))
        return false;
    if (lookup->entry)
        return lookup->entry->state == KC_ENTRY_BUILDING && lookup->entry->saving;
    return lookup->state <= KC_LOOKUP_KEYING ||
           (lookup->state == KC_LOOKUP_MISSED && !lookup->inquiry);
}

void kc_lookup_tick(struct kc_lookup *lookup)
{
    uint64_t now_ms = uv_now(lookup->builds->loop);
    uint64_t limit_ms = lookup->builds->config->disk_timeout_ms;
    if (!awaits_disk(lookup))
        lookup->moved_ms = now_ms;
    if (now_ms - lookup->moved_ms > limit_ms) {
        end(lookup,
            kc_fail(KC_ETIMEOUT, "the daemon waited %s for a disk while %s (server.disk_timeout)",
                    kc_format_ms(limit_ms).text, states[lookup->state].status));
        return;
    }
    send_heartbeat(lookup);
    if (lookup->state == KC_LOOKUP_PREPARING || lookup->state == KC_LOOKUP_COMPILING)
        kc_lookup_check_build(lookup);
    if (lookup->state > KC_LOOKUP_KEYING && lookup->state != KC_LOOKUP_MISSED)
        kc_lookup_resume(lookup);
}

void kc_builds_each(struct kc_builds *builds, void (*visit)(void *, const struct kc_activity *),
                    void *context)
{
    KC_LIST_EACH (lookup, &builds->lookups, struct kc_lookup, link) {
        char status[sizeof(lookup->status)];
        describe(lookup, status, sizeof(status));
        visit(context, &(struct kc_activity){lookup->peer->user->uid, lookup->peer->pid,
                                             kc_path_base(lookup->spec.name), status,
                                             uv_now(builds->loop) - lookup->started_ms});
    }
}
