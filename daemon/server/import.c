#include "daemon/server/import.h"

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/units.h"
#include "daemon/base/work.h"
#include "daemon/bundle/bundle.h"
#include "daemon/cache/transfer.h"
#include "daemon/store/eviction.h"
#include "daemon/store/history.h"
#include "daemon/store/packing.h"
#include "daemon/store/pins.h"

/* What one work item checks, so that a large bundle does not keep a thread from others. */
#define ROUND_BYTES (UINT64_C(16) << 20)
#define ROUND_ENTRIES 1000

#define ROW_BYTES 768 /* what the store takes for an entry besides its blobs */

struct import {
    struct kc_rpc rpc;
    struct kc_store_job job;
    struct kc_work work;
    struct kc_buffer bundle;
    struct kc_bundle_reader reader;
    struct kc_buffer entries; /* an array of struct kc_bundle_entry */

    int64_t owner;
    uint64_t most_cost_ms;
    uint64_t bytes, room, added;
    char trouble[sizeof(((struct kc_db *)NULL)->trouble)];
};

#define OF(pointer, member) KC_CONTAINER(pointer, struct import, member)

static struct kc_bundle_entry *entry_at(const struct import *import, size_t index)
{
    return (struct kc_bundle_entry *)import->entries.data + index;
}

/* Gives whether it is new. One that the user has already only counts as used. */
static bool add_entry(struct import *import, struct kc_db *db, const struct kc_bundle_entry *entry)
{
    struct kc_new_record added = {
        .record = entry->label.record,
        .hold = {.uid = import->rpc.user->uid, .used_ms = kc_wall_ms()},
        .name = entry->label.name,
        .arch = entry->label.arch,
        .packed_trace = entry->packed_trace,
        .packed_artifact = entry->packed_artifact,
    };
    added.record.owner = import->owner;
    added.record.publisher = added.hold.uid;
    added.record.cost_ms = KC_MIN(added.record.cost_ms, import->most_cost_ms);

    struct kc_record held;
    struct kc_digest key = kc_record_key(&added.record);
    int64_t id = kc_db_find_held(db, added.hold.uid, &key, &import->rpc.trusted_publishers);
    bool is_held = kc_db_read_record(db, id, &held) &&
                   (held.owner == KC_EVERYONE || held.owner == import->owner);
    if (is_held)
        kc_db_hold(db, &held, &added.hold);
    else
        kc_db_insert(db, &added);
    return !is_held;
}

/* So that a miss can say how it differs from what was imported. */
static void add_outlines(const struct import *import, struct kc_db *db)
{
    size_t count = import->reader.count;
    for (size_t i = count - KC_MIN(count, (size_t)KC_HISTORY_PER_USER); i < count; i++) {
        const struct kc_bundle_entry *entry = entry_at(import, i);
        struct kc_past_build build = {.uid = import->rpc.user->uid,
                                      .name = entry->label.name,
                                      .request = entry->label.record.request,
                                      .cause = KC_HISTORY_REUSED,
                                      .reason = "it was imported"};
        KC_CLEANUP(kc_blob_unrefp)
        struct kc_blob *known = kc_db_read_outline(db, build.uid, &build.request);
        KC_CLEANUP(kc_blob_unrefp) struct kc_blob *label = NULL;
        if (known || kc_unpack(&label, entry->packed_label) < 0)
            continue;
        build.outline = kc_get(kc_blob_span(label), KC_TAG_OUTLINE);
        build.source = kc_outline_source(build.outline);
        if (build.outline.data && !kc_get(build.outline, KC_TAG_REAL_FOLDERS).data)
            kc_db_add_history(db, &build);
    }
}

static void add_entries(struct kc_store_job *job, struct kc_db *db)
{
    struct import *import = OF(job, job);
    kc_db_begin(db);
    for (size_t i = 0; i < import->reader.count; i++) {
        const struct kc_bundle_entry *entry = entry_at(import, i);
        if (add_entry(import, db, entry)) {
            import->added++;
            import->bytes += entry->packed_trace.size + entry->packed_artifact.size + ROW_BYTES;
        }
    }
    import->room = kc_db_room(db, import->rpc.user->uid);
    if (import->bytes <= import->room)
        kc_db_commit(db);
    if (db->failure) {
        snprintf(import->trouble, sizeof(import->trouble), "%s",
                 *db->trouble ? db->trouble : "it cannot be opened");
    } else if (import->bytes <= import->room) {
        add_outlines(import, db);
        kc_db_trim(db, 0);
    }
}

static void add_entries_cb(struct kc_store_job *job)
{
    struct import *import = OF(job, job);
    struct kc_rpc *rpc = &import->rpc;
    for (size_t i = 0; i < import->reader.count; i++)
        kc_transfer_reload(&rpc->services->catalog, &entry_at(import, i)->label.record.request);
    if (!kc_rpc_resume(rpc))
        return;
    if (*import->trouble)
        kc_rpc_fail(rpc, kc_fail(KC_EIO, "the store failed: %s", import->trouble));
    else if (import->bytes > import->room)
        kc_rpc_fail(rpc, kc_fail(KC_ELIMIT,
                                 "the bundle needs %s, and there is room for %s (80%% of "
                                 "store.max_size, of store.max_size_per_user or of what "
                                 "store.min_free leaves, less what is pinned)",
                                 kc_format_bytes(import->bytes).text,
                                 kc_format_bytes(import->room).text));
    else
        kc_rpc_report(rpc,
                      json_pack("{sI sI sb}", "entries", (json_int_t)import->reader.count, "added",
                                (json_int_t)import->added, "shared", import->owner == KC_EVERYONE));
}

/* Gives 1 if there is more. */
static int check_entries(struct kc_work *work)
{
    struct import *import = OF(work, work);
    uint64_t until_bytes = import->reader.unpacked_bytes + ROUND_BYTES;
    for (int i = 0; i < ROUND_ENTRIES && import->reader.unpacked_bytes < until_bytes; i++) {
        struct kc_bundle_entry entry;
        int rc = kc_bundle_next(&import->reader, &entry);
        if (rc <= 0)
            return rc;
        kc_buffer_append(&import->entries, KC_SPAN_OF(entry));
    }
    return 1;
}

static void check_more(struct import *import);

static void check_entries_cb(struct kc_work *work, int result)
{
    struct import *import = OF(work, work);
    struct kc_rpc *rpc = &import->rpc;
    if (!kc_rpc_resume(rpc))
        return;
    int rc = result < 0 ? result : kc_buffer_check(&import->entries);
    if (rc == 0)
        rc = kc_user_charge(rpc->user, &rpc->charge,
                            import->bundle.size + import->entries.size - rpc->charge.bytes);
    if (rc < 0)
        kc_rpc_fail(rpc, rc);
    else if (result > 0)
        check_more(import);
    else
        kc_rpc_ask_store(rpc, &import->job, add_entries, add_entries_cb);
}

static void check_more(struct import *import)
{
    static const struct kc_work_type checking = {.run = check_entries, .done = check_entries_cb};
    import->rpc.pending++;
    kc_work_start(&import->work, &checking, import->rpc.services->loop);
}

static int ask_for_more(struct kc_rpc *rpc)
{
    kc_channel_send(rpc->caller->peer.channel, KC_MSG_MORE, NULL, NULL);
    return 0;
}

static int take_chunk(struct kc_rpc *rpc, enum kc_message_type type, struct kc_span body)
{
    struct import *import = OF(rpc, rpc);
    if (type != KC_MSG_CHUNK || kc_channel_is_sending(rpc->caller->peer.channel))
        return kc_fail(KC_EPROTOCOL, "message %u came out of turn", type);
    int rc = kc_user_charge(rpc->user, &rpc->charge, body.size);
    if (rc < 0)
        return rc;

    /* Each time, so that a large file of another kind is refused at once. */
    kc_buffer_append(&import->bundle, body);
    rc = kc_buffer_check(&import->bundle);
    if (rc == 0)
        rc = kc_bundle_open(&import->reader, kc_buffer_span(&import->bundle));
    if (rc < 0 || body.size > 0)
        return rc < 0 ? rc : ask_for_more(rpc);
    check_more(import);
    return 0;
}

static void free_import(struct kc_rpc *rpc)
{
    struct import *import = OF(rpc, rpc);
    kc_buffer_deinit(&import->bundle);
    kc_buffer_deinit(&import->entries);
    free(import);
}

int kc_import_start(struct kc_caller *caller)
{
    static const struct kc_rpc_type importing = {take_chunk, free_import};
    const struct kc_user *user = caller->peer.user;
    struct import *import = calloc(1, sizeof(*import));
    if (!import)
        return kc_fail_memory();
    kc_rpc_init(&import->rpc, &importing, caller);
    import->owner = kc_user_publishes_for(user);
    import->most_cost_ms = user->config->lease_timeout_ms;
    return ask_for_more(&import->rpc);
}
