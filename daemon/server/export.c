#include "daemon/server/export.h"

#include "common/base/error.h"
#include "daemon/base/work.h"
#include "daemon/bundle/bundle.h"
#include "daemon/store/history.h"

#define CHUNK_BYTES ((size_t)4 << 20)
#define CHUNK_ENTRIES 256

struct export
{
    struct kc_rpc rpc;
    struct kc_store_job job;
    struct kc_work work;
    struct kc_buffer keys;
    bool everything; /* that the user holds, except what is evicted meanwhile */
    size_t position; /* among the keys */

    struct kc_packed_entry packed[CHUNK_ENTRIES];
    size_t count;
    const char *trouble;

    struct kc_hasher written;
    struct kc_buffer chunk;
    uint64_t entries;
    bool begun, ended;
};

#define OF(pointer, member) KC_CONTAINER(pointer, struct export, member)

static size_t count_keys(const struct export *export)
{
    return export->keys.size / sizeof(struct kc_digest);
}

static void drop_entries(struct export *export)
{
    while (export->count > 0)
        kc_packed_entry_deinit(&export->packed[--export->count]);
}

static int write_chunk(struct kc_work *work)
{
    struct export *export = OF(work, work);
    if (!export->begun)
        kc_bundle_begin(&export->written, &export->chunk);
    export->begun = true;
    for (size_t i = 0; i < export->count; i++, export->entries++) {
        int rc = kc_packed_entry_check(&export->packed[i]);
        if (rc == KC_ENOMEM)
            return rc;
        if (rc < 0)
            return kc_fail(KC_EIO, "the entry of %s is damaged; `kerncache verify` drops it",
                           export->packed[i].label.name);
        kc_bundle_add(&export->written, &export->chunk, &export->packed[i]);
    }
    drop_entries(export);
    export->ended = export->position == count_keys(export);
    if (export->ended)
        kc_bundle_end(&export->written, &export->chunk);
    return kc_buffer_check(&export->chunk);
}

static void write_chunk_cb(struct kc_work *work, int rc)
{
    struct export *export = OF(work, work);
    if (!kc_rpc_resume(&export->rpc))
        return;
    if (rc < 0) {
        kc_rpc_fail(&export->rpc, rc);
        return;
    }
    kc_channel_send(export->rpc.caller->peer.channel, KC_MSG_CHUNK, &export->chunk, NULL);
    kc_buffer_deinit(&export->chunk);
}

static void list_keys(struct export *export, struct kc_db *db)
{
    sqlite3_stmt *row = kc_db_query(
        db, "SELECT DISTINCT key FROM holds JOIN entries ON id = entry WHERE uid = ? ORDER BY key",
        "i", (int64_t) export->rpc.user->uid);
    while (kc_db_row(db, row))
        kc_buffer_append(&export->keys, KC_SPAN_OF((struct kc_digest[]){kc_db_digest(row, 0)}));
}

static void read_entries(struct kc_store_job *job, struct kc_db *db)
{
    struct export *export = OF(job, job);
    uid_t uid = export->rpc.user->uid;
    if (export->everything && !export->begun)
        list_keys(export, db);
    for (uint64_t bytes = 0; export->position < count_keys(export) && bytes < CHUNK_BYTES &&
                             export->count < CHUNK_ENTRIES;) {
        const struct kc_digest *key = (struct kc_digest *)export->keys.data + export->position++;
        struct kc_label label;
        int64_t id = kc_db_find_held(db, uid, key, &export->rpc.trusted_publishers);
        if (kc_db_read_label(db, id, uid, &label) &&
            kc_db_read_packed_entry(db, &label, &export->packed[export->count]))
            bytes += kc_packed_entry_bytes(&export->packed[export->count++]);
        else if (!export->everything)
            export->trouble = "the store did not keep one of the entries (store.max_size)";
    }
    for (size_t i = 0; i < export->count; i++)
        export->packed[i].outline =
            kc_db_read_outline(db, uid, &export->packed[i].label.record.request);
    if (db->failure == SQLITE_NOMEM || export->keys.failed)
        export->trouble = kc_strerror(KC_ENOMEM);
    else if (db->failure)
        export->trouble = "the store cannot be read; see the daemon's log";
}

static void read_entries_cb(struct kc_store_job *job)
{
    static const struct kc_work_type writing = {.run = write_chunk, .done = write_chunk_cb};
    struct export *export = OF(job, job);
    struct kc_rpc *rpc = &export->rpc;
    if (!kc_rpc_resume(rpc))
        return;
    if (export->trouble) {
        kc_rpc_fail(rpc, kc_fail(KC_EIO, "%s", export->trouble));
        return;
    }
    rpc->pending++;
    kc_work_start(&export->work, &writing, rpc->services->loop);
}

static int send_more(struct kc_rpc *rpc, enum kc_message_type type, struct kc_span body)
{
    (void)body;
    struct export *export = OF(rpc, rpc);
    if (type != KC_MSG_MORE || kc_channel_is_sending(rpc->caller->peer.channel))
        return kc_fail(KC_EPROTOCOL, "message %u came out of turn", type);
    if (export->ended)
        kc_rpc_report(rpc, json_pack("{sI}", "entries", (json_int_t) export->entries));
    else
        kc_rpc_ask_store(rpc, &export->job, read_entries, read_entries_cb);
    return 0;
}

static void free_export(struct kc_rpc *rpc)
{
    struct export *export = OF(rpc, rpc);
    drop_entries(export);
    kc_buffer_deinit(&export->keys);
    kc_buffer_deinit(&export->chunk);
    free(export);
}

int kc_export_start(struct kc_caller *caller, struct kc_span fields)
{
    static const struct kc_rpc_type exporting = {send_more, free_export};
    struct export *export = calloc(1, sizeof(*export));
    if (!export)
        return kc_fail_memory();
    struct kc_rpc *rpc = &export->rpc;
    kc_rpc_init(rpc, &exporting, caller);
    export->everything = kc_get_number(fields, KC_TAG_EVERYTHING);
    int rc = kc_user_charge(rpc->user, &rpc->charge, sizeof(*export));
    if (rc == 0 && !export->everything)
        rc = kc_rpc_take_keys(rpc, fields, sizeof(struct kc_digest), &export->keys);
    if (rc == 0)
        kc_rpc_ask_store(rpc, &export->job, read_entries, read_entries_cb);
    return rc;
}
