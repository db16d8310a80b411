/* The answer, for a client that has proved the entry's trace. */
#include "daemon/cache/transfer.h"
#include "daemon/lookup/steps.h"

/* A builder's answer waits for the store, so that it outlives a crash, but not for a slow disk. */
#define SAVING_MS 300

/* From this size an artifact may have to wait in the daemon for its reader. */
#define LARGE_ARTIFACT_BYTES (32 << 10)

static void count_use(struct kc_lookup *lookup)
{
    struct kc_user *user = lookup->peer->user;
    bool reused = lookup->outcome != KC_OUTCOME_COMPILED;
    user->counters.hits += lookup->outcome == KC_OUTCOME_HIT;
    user->counters.joined += lookup->outcome == KC_OUTCOME_JOINED;
    user->counters.fetched += lookup->outcome == KC_OUTCOME_FETCHED;
    user->counters.saved_ms += reused ? lookup->entry->record.cost_ms : 0;
    kc_family_use(lookup->family, lookup->entry, user->uid, reused);
}

static bool client_has_copy(const struct kc_lookup *lookup, struct kc_span artifact)
{
    struct kc_span sha256 = kc_get_paired(artifact, KC_TAG_PART_NAME, "sha256");
    KC_FIELDS_EACH (copy, kc_lookup_fields(lookup), KC_TAG_COPY)
        if (sha256.data && kc_span_equal(copy, sha256))
            return true;
    return false;
}

/* Whether the artifact is large for its code alone, and the client does not need that. */
static bool can_omit_code(const struct kc_lookup *lookup, struct kc_span artifact)
{
    return artifact.size >= LARGE_ARTIFACT_BYTES &&
           artifact.size - kc_get(artifact, KC_TAG_PART).size < LARGE_ARTIFACT_BYTES &&
           client_has_copy(lookup, artifact);
}

static void put_all_but_code(struct kc_buffer *out, struct kc_span artifact)
{
    const char *code = kc_get(artifact, KC_TAG_PART).data;
    for (struct kc_field field; kc_field_next(&artifact, &field);)
        kc_put(out, field.tag, field.value.data == code ? KC_SPAN("", 0) : field.value);
}

static int send_result(struct kc_lookup *lookup)
{
    const struct kc_entry *entry = lookup->entry;
    struct kc_blob *artifact = lookup->publishing || lookup->explaining ? NULL : entry->artifact;
    struct kc_span fields = kc_blob_span(artifact);
    bool omitting = can_omit_code(lookup, fields);

    /* Charged ahead: once the frame has begun, a refusal could no longer name its cause. */
    bool charged = !omitting && fields.size >= LARGE_ARTIFACT_BYTES;
    int rc = charged ? kc_user_charge_shared(lookup->peer->user, artifact, fields.size) : 0;
    if (rc < 0)
        return rc;

    KC_BUFFER(head);
    kc_put_number(&head, KC_TAG_OUTCOME, lookup->outcome);
    kc_put(&head, KC_TAG_KEY, KC_SPAN_OF(entry->key));
    kc_put(&head, KC_TAG_DIGEST, KC_SPAN_OF(entry->record.artifact));
    kc_put_text(&head, KC_TAG_TOOLCHAIN, entry->record.toolchain);
    if (!lookup->has_own_nvrtc && lookup->toolchain)
        kc_buffer_append(&head, kc_buffer_span(&lookup->toolchain->found.install.folders));
    if (omitting)
        put_all_but_code(&head, fields);
    kc_channel_send(lookup->peer->channel, KC_MSG_RESULT, &head, omitting ? NULL : artifact);
    if (charged)
        kc_user_refund_shared(lookup->peer->user, artifact);
    return 0;
}

int kc_lookup_deliver(struct kc_lookup *lookup)
{
    struct kc_entry *entry = lookup->entry;
    if (entry->loading && !entry->artifact && !entry->card && kc_lookup_is_overdue(lookup)) {
        kc_family_remove(entry, KC_ENTRY_GONE);
        entry->state = KC_ENTRY_GONE;
    }
    if (entry->state == KC_ENTRY_GONE && !entry->artifact)
        return kc_lookup_go(lookup, KC_LOOKUP_SEARCHING);

    bool is_saving = lookup->outcome == KC_OUTCOME_COMPILED && entry->saving &&
                     uv_now(lookup->builds->loop) - lookup->state_ms < SAVING_MS;
    if (entry->state == KC_ENTRY_BUILDING || is_saving)
        return kc_lookup_wait(lookup, &lookup->family->waiters);
    if (entry->card || (!entry->artifact && !lookup->explaining)) {
        int rc = entry->card ? kc_tier_fetch(lookup->builds->tier, lookup->family, entry,
                                             lookup->peer->user)
                             : kc_transfer_load_artifact(lookup->family, entry);
        return rc < 0 ? rc : kc_lookup_wait(lookup, &lookup->family->waiters);
    }

    int rc = send_result(lookup);
    if (rc < 0)
        return rc;
    if (lookup->explaining)
        kc_family_use(lookup->family, entry, lookup->peer->user->uid, false);
    else
        count_use(lookup);
    if (!lookup->witness.confirmed && entry->trace.size > 0)
        kc_witness_issue(&lookup->witness, kc_buffer_span(&entry->trace), &entry->receipts);
    return kc_lookup_go(lookup, KC_LOOKUP_DONE);
}
