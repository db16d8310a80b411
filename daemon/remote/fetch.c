#include "daemon/remote/fetch.h"

#include "common/base/error.h"
#include "daemon/cache/transfer.h"
#include "daemon/remote/objects.h"
#include "daemon/remote/upload.h"

struct fetch {
    struct kc_remote_work work;
    struct kc_blob *fields;
    struct kc_entry_header header;
    uint64_t used_ms;
    bool uses_second_key;
    struct kc_packed_entry packed;
    struct kc_blob *artifact;

    /* The loop's. */
    struct kc_tier *tier;
    struct kc_family *family;
    struct kc_entry *entry;
    struct kc_charge charge;
    struct kc_list background_link;
};

#define OF_WORK(pointer) KC_CONTAINER(pointer, struct fetch, work)

static int fetch_artifact(struct kc_remote_work *work, struct kc_session *session)
{
    struct fetch *fetch = OF_WORK(work);
    session->uses_second_key = fetch->uses_second_key;
    fetch->packed.trace = kc_blob_copy(fetch->header.packed_trace);
    return kc_objects_fetch(session, &fetch->header, fetch->used_ms, &fetch->packed.artifact,
                            &fetch->artifact);
}

static void fetch_artifact_cb(struct kc_remote_work *work, int rc)
{
    struct fetch *fetch = OF_WORK(work);
    struct kc_entry *entry = fetch->entry;
    kc_list_remove(&fetch->background_link);
    kc_charge_deinit(&fetch->charge);
    fetch->tier->unfetched_bytes -= fetch->header.packed_size;
    kc_blob_unref(KC_TAKE(entry->remote_header));
    if (rc < 0) {
        kc_tier_record_failure(fetch->tier, rc);
        kc_family_remove(entry, KC_ENTRY_GONE);
    } else {
        fetch->tier->counters.fetched++;
        fetch->tier->counters.fetched_bytes += kc_packed_entry_bytes(&fetch->packed);
        entry->artifact = KC_TAKE(fetch->artifact);
        kc_transfer_save_packed_entry(fetch->family, entry, &fetch->packed);
        /* So that what is in use stays in the tier once the second key is gone. */
        if (fetch->uses_second_key && fetch->packed.trace && fetch->tier->catalog->built)
            kc_tier_send(fetch->tier, &fetch->packed, 0, NULL, NULL);
    }
    kc_waiters_wake(&fetch->family->waiters);
    kc_entry_unref(entry);
    kc_family_release(fetch->family);
}

static void free_fetch(struct kc_remote_work *work)
{
    struct fetch *fetch = OF_WORK(work);
    kc_blob_unref(fetch->fields);
    kc_blob_unref(fetch->artifact);
    kc_packed_entry_deinit(&fetch->packed);
    free(fetch);
}

static void make_urgent(struct kc_tier *tier, const struct kc_entry *entry)
{
    KC_LIST_EACH (fetch, &tier->background_fetches, struct fetch, background_link)
        if (fetch->entry == entry)
            kc_dispatcher_make_urgent(&fetch->work);
}

int kc_tier_fetch(struct kc_tier *tier, struct kc_family *family, struct kc_entry *entry,
                  struct kc_user *user, bool urgent)
{
    static const struct kc_remote_work_type fetching = {
        .bulky = true, .run = fetch_artifact, .done = fetch_artifact_cb, .free = free_fetch};
    bool is_crowded = tier->unfetched_bytes > tier->catalog->config->max_queued_per_user / 4;
    if (entry->loading && urgent)
        make_urgent(tier, entry);
    if (entry->loading || (is_crowded && !urgent))
        return 0;
    KC_CLEANUP(kc_freep) struct fetch *fetch = calloc(1, sizeof(*fetch));
    int rc = fetch ? kc_entry_header_parse(&fetch->header, kc_blob_span(entry->remote_header))
                   : kc_fail_memory();
    if (rc == 0)
        rc = kc_user_charge(user, &fetch->charge, fetch->header.packed_size);
    if (rc < 0)
        return rc;

    fetch->fields = kc_blob_ref(entry->remote_header);
    fetch->used_ms = entry->remote_header_used_ms;
    fetch->uses_second_key = entry->remote_second_key;
    fetch->packed.label = fetch->header.label;
    fetch->packed.label.holder = user->uid;
    fetch->tier = tier;
    fetch->family = kc_family_retain(family);
    fetch->entry = kc_entry_ref(entry);
    entry->loading = true;
    if (!urgent)
        kc_list_append(&tier->background_fetches, &fetch->background_link);

    /* A slow fetch is worth waiting for as long as building the entry would take. */
    uint64_t limit_ms = kc_tier_time_limit_ms(tier, fetch->header.packed_size) +
                        KC_MIN(entry->record.cost_ms, tier->catalog->config->cluster_max_wait_ms);
    uint64_t bytes = fetch->header.packed_size;
    tier->unfetched_bytes += bytes;
    kc_dispatcher_enqueue(tier->dispatcher, &KC_TAKE(fetch)->work, &fetching, limit_ms, bytes,
                          urgent);
    return 0;
}
