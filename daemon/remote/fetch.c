/* Fetching the artifact of an entry whose trace has matched, and adding the entry to the store. */
#include "common/base/error.h"
#include "daemon/cache/transfer.h"
#include "daemon/remote/objects.h"
#include "daemon/remote/tier.h"

struct fetch {
    struct kc_task task;
    struct kc_blob *fields;
    struct kc_card card;
    uint64_t used_ms;
    struct kc_parcel parcel;
    struct kc_blob *artifact;

    /* The loop's. */
    struct kc_tier *tier;
    struct kc_family *family;
    struct kc_entry *entry;
    struct kc_charge charge;
};

#define OF_TASK(pointer) KC_CONTAINER(pointer, struct fetch, task)

static int fetch_artifact(struct kc_task *task, struct kc_session *session)
{
    struct fetch *fetch = OF_TASK(task);
    fetch->parcel.packed_trace = kc_blob_copy(fetch->card.packed_trace);
    return kc_depot_fetch(session, &fetch->card, fetch->used_ms, &fetch->parcel.packed_artifact,
                          &fetch->artifact);
}

static void fetch_artifact_cb(struct kc_task *task, int rc)
{
    struct fetch *fetch = OF_TASK(task);
    struct kc_entry *entry = fetch->entry;
    kc_charge_deinit(&fetch->charge);
    kc_blob_unref(KC_TAKE(entry->card));
    if (rc < 0) {
        kc_tier_note_failure(fetch->tier, rc);
        kc_family_remove(entry, KC_ENTRY_GONE);
        entry->state = KC_ENTRY_GONE;
    } else {
        fetch->tier->counters.fetched++;
        fetch->tier->counters.fetched_bytes += kc_parcel_bytes(&fetch->parcel);
        entry->artifact = KC_TAKE(fetch->artifact);
        kc_transfer_save_parcel(fetch->family, entry, &fetch->parcel);
    }
    kc_waiters_wake(&fetch->family->waiters);
    kc_entry_unref(entry);
    kc_family_release(fetch->family);
}

static void free_fetch(struct kc_task *task)
{
    struct fetch *fetch = OF_TASK(task);
    kc_blob_unref(fetch->fields);
    kc_blob_unref(fetch->artifact);
    kc_parcel_deinit(&fetch->parcel);
    free(fetch);
}

int kc_tier_fetch(struct kc_tier *tier, struct kc_family *family, struct kc_entry *entry,
                  struct kc_user *user)
{
    static const struct kc_task_type fetching = {
        .bulky = true, .run = fetch_artifact, .done = fetch_artifact_cb, .free = free_fetch};
    if (entry->loading)
        return 0;
    KC_CLEANUP(kc_freep) struct fetch *fetch = calloc(1, sizeof(*fetch));
    int rc = fetch ? kc_card_parse(&fetch->card, kc_blob_span(entry->card)) : kc_fail_memory();
    if (rc == 0)
        rc = kc_user_charge(user, &fetch->charge, fetch->card.packed_size);
    if (rc < 0)
        return rc;

    fetch->fields = kc_blob_ref(entry->card);
    fetch->used_ms = entry->card_used_ms;
    fetch->parcel.label = fetch->card.label;
    fetch->parcel.label.holder = user->uid;
    fetch->tier = tier;
    fetch->family = kc_family_retain(family);
    fetch->entry = kc_entry_ref(entry);
    entry->loading = true;

    /* A slow fetch is still the quicker way for as long as the build would take. */
    uint64_t patience_ms =
        kc_tier_patience_ms(tier, fetch->card.packed_size) +
        KC_MIN(entry->record.cost_ms, tier->catalog->config->cluster_max_wait_ms);
    kc_crew_submit(tier->crew, &KC_TAKE(fetch)->task, &fetching, patience_ms);
    return 0;
}
