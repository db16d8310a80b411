#include "daemon/lookup/deliver.h"

#include "daemon/cache/transfer.h"
#include "daemon/lookup/explanation.h"
#include "daemon/remote/fetch.h"

/* A builder's answer waits for the store, so that it outlives a crash, but not for a slow disk. */
#define SAVING_MS 300

/* From this size an artifact may have to wait in the daemon for its reader. */
#define LARGE_ARTIFACT_BYTES (32 << 10)

static void count_use(struct kc_query *query, struct kc_entry *entry, enum kc_outcome outcome)
{
    struct kc_user *user = query->peer->user;
    bool reused = outcome != KC_OUTCOME_COMPILED;
    user->counters.kinds[query->kind].hits += outcome == KC_OUTCOME_HIT;
    user->counters.joined += outcome == KC_OUTCOME_JOINED;
    user->counters.fetched += outcome == KC_OUTCOME_FETCHED;
    user->counters.saved_ms += reused ? kc_kind_saved_ms(query->kind, entry->record.cost_ms) : 0;
    kc_family_use(query->family, entry, user->uid, reused);
}

/* An imported entry is held from the start, so for a recipe the lack of a receipt has to tell. */
static bool may_be_first_use(const struct kc_query *query, const struct kc_entry *entry,
                             enum kc_outcome outcome)
{
    uid_t uid = query->peer->user->uid;
    return outcome == KC_OUTCOME_FETCHED || !kc_entry_hold(entry, uid) ||
           (outcome == KC_OUTCOME_HIT && query->spec.kind == KC_SPEC_RECIPE &&
            entry->trace.size > 0 && query->only_key.size == 0 &&
            !kc_receipts_find(entry->receipts, uid));
}

static bool client_has_copy(const struct kc_query *query, struct kc_span artifact)
{
    struct kc_span sha256 = kc_get_paired(artifact, KC_TAG_PART_NAME, "sha256");
    KC_FIELDS_EACH (copy, kc_query_fields(query), KC_TAG_COPY)
        if (sha256.data && kc_span_equal(copy, sha256))
            return true;
    return false;
}

/* Whether only the code makes the artifact large, and the client has a copy of that code. */
static bool can_omit_code(const struct kc_query *query, struct kc_span artifact)
{
    return artifact.size >= LARGE_ARTIFACT_BYTES &&
           artifact.size - kc_get(artifact, KC_TAG_PART).size < LARGE_ARTIFACT_BYTES &&
           client_has_copy(query, artifact);
}

static void put_all_but_code(struct kc_buffer *out, struct kc_span artifact)
{
    const char *code = kc_get(artifact, KC_TAG_PART).data;
    for (struct kc_field field; kc_field_next(&artifact, &field);)
        kc_put(out, field.tag, field.value.data == code ? KC_SPAN("", 0) : field.value);
}

static int send_result(struct kc_query *query, struct kc_entry *entry, enum kc_outcome outcome,
                       const char *reason)
{
    struct kc_blob *artifact = query->publishing || query->explaining ? NULL : entry->artifact;
    struct kc_span fields = kc_blob_span(artifact);
    bool omitting = can_omit_code(query, fields);

    /* Charged first, since no error can be sent in the middle of a frame. */
    bool charged = !omitting && fields.size >= LARGE_ARTIFACT_BYTES;
    int rc = charged ? kc_user_charge_shared(query->peer->user, artifact, fields.size) : 0;
    if (rc < 0)
        return rc;

    KC_BUFFER(head);
    kc_put_number(&head, KC_TAG_OUTCOME, outcome);
    kc_put(&head, KC_TAG_KEY, KC_SPAN_OF(entry->key));
    kc_put(&head, KC_TAG_DIGEST, KC_SPAN_OF(entry->record.artifact));
    kc_put_text(&head, KC_TAG_TOOLCHAIN, entry->record.toolchain);
    kc_put_number(&head, KC_TAG_COST_MS, entry->record.cost_ms);
    if (reason)
        kc_put_text(&head, KC_TAG_REASON, reason);
    if (!query->has_own_nvrtc && query->toolchain)
        kc_buffer_append(&head, kc_buffer_span(&query->toolchain->found.install.folders));
    if (omitting)
        put_all_but_code(&head, fields);
    kc_channel_send(query->peer->channel, KC_MSG_RESULT, &head, omitting ? NULL : artifact);
    if (charged)
        kc_user_refund_shared(query->peer->user, artifact);
    return 0;
}

int kc_deliver(struct kc_query *query, struct kc_entry *entry, enum kc_outcome outcome,
               const char *reason)
{
    if (entry->loading && !entry->artifact && !entry->remote_header && kc_query_is_overdue(query))
        kc_family_remove(entry, KC_ENTRY_GONE);
    if ((entry->state == KC_ENTRY_GONE && !entry->artifact) || !kc_query_may_use(query, entry))
        return KC_STEP_MISS;

    bool is_saving = outcome == KC_OUTCOME_COMPILED && entry->saving &&
                     kc_query_now_ms(query) - query->step_ms < SAVING_MS;
    if (entry->state == KC_ENTRY_BUILDING || is_saving)
        return kc_query_wait(query, &query->family->waiters);
    if (entry->remote_header || (!entry->artifact && !query->explaining)) {
        int rc = entry->remote_header ? kc_tier_fetch(query->services->tier, query->family, entry,
                                                      query->peer->user, !query->background)
                                      : kc_transfer_load_artifact(query->family, entry);
        return rc < 0 ? rc : kc_query_wait(query, &query->family->waiters);
    }

    int rc = send_result(query, entry, outcome, reason);
    if (rc < 0)
        return rc;
    if (may_be_first_use(query, entry, outcome))
        kc_explanation_record_reuse(query);
    if (query->explaining || kc_artifact_is_refusal(kc_blob_span(entry->artifact)))
        kc_family_use(query->family, entry, query->peer->user->uid, false);
    else
        count_use(query, entry, outcome);
    if (!query->files.confirmed && entry->trace.size > 0)
        kc_client_files_issue_receipt(&query->files, kc_buffer_span(&entry->trace),
                                      &entry->receipts);
    return KC_STEP_DONE;
}
