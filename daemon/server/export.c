/* EXPORT: entries that the user holds, as a bundle in CHUNKs. The client answers each with MORE. */
#include "common/base/error.h"
#include "daemon/base/work.h"
#include "daemon/bundle/bundle.h"
#include "daemon/server/rpc.h"

#define CHUNK_BYTES ((size_t)4 << 20)
#define CHUNK_ENTRIES 256

struct outflow {
    struct kc_exchange exchange;
    struct kc_store_job job;
    struct kc_errand errand;
    struct kc_buffer keys;
    bool everything; /* that the user holds, bar what is evicted meanwhile */
    size_t position; /* among the keys */

    struct kc_parcel parcels[CHUNK_ENTRIES];
    size_t count;
    const char *trouble;

    struct kc_hasher written;
    struct kc_buffer chunk;
    uint64_t entries;
    bool begun, ended;
};

#define OF(pointer, member) KC_CONTAINER(pointer, struct outflow, member)

static size_t count_keys(const struct outflow *outflow)
{
    return outflow->keys.size / sizeof(struct kc_digest);
}

static void drop_parcels(struct outflow *outflow)
{
    while (outflow->count > 0)
        kc_parcel_deinit(&outflow->parcels[--outflow->count]);
}

static int write_chunk(struct kc_errand *errand)
{
    struct outflow *outflow = OF(errand, errand);
    if (!outflow->begun)
        kc_bundle_begin(&outflow->written, &outflow->chunk);
    outflow->begun = true;
    for (size_t i = 0; i < outflow->count; i++, outflow->entries++) {
        if (!kc_parcel_is_sound(&outflow->parcels[i]))
            return kc_fail(KC_EIO, "the entry of %s is damaged; `kerncache verify` drops it",
                           outflow->parcels[i].label.name);
        kc_bundle_add(&outflow->written, &outflow->chunk, &outflow->parcels[i]);
    }
    drop_parcels(outflow);
    outflow->ended = outflow->position == count_keys(outflow);
    if (outflow->ended)
        kc_bundle_end(&outflow->written, &outflow->chunk);
    return kc_buffer_check(&outflow->chunk);
}

static void write_chunk_cb(struct kc_errand *errand)
{
    struct outflow *outflow = OF(errand, errand);
    if (!kc_exchange_resume(&outflow->exchange))
        return;
    if (errand->rc < 0) {
        kc_exchange_fail(&outflow->exchange, errand->rc);
        return;
    }
    kc_channel_send(outflow->exchange.connection->peer.channel, KC_MSG_CHUNK, &outflow->chunk,
                    NULL);
    kc_buffer_deinit(&outflow->chunk);
}

static void list_keys(struct outflow *outflow, struct kc_db *db)
{
    sqlite3_stmt *row = kc_db_query(
        db, "SELECT DISTINCT key FROM holds JOIN entries ON id = entry WHERE uid = ? ORDER BY key",
        "i", (int64_t)outflow->exchange.user->uid);
    while (kc_db_row(db, row))
        kc_buffer_append(&outflow->keys, KC_SPAN_OF((struct kc_digest[]){kc_db_digest(row, 0)}));
}

static void read_parcels(struct kc_store_job *job, struct kc_db *db)
{
    struct outflow *outflow = OF(job, job);
    uid_t uid = outflow->exchange.user->uid;
    if (outflow->everything && !outflow->begun)
        list_keys(outflow, db);
    for (uint64_t bytes = 0; outflow->position < count_keys(outflow) && bytes < CHUNK_BYTES &&
                             outflow->count < CHUNK_ENTRIES;) {
        const struct kc_digest *key = (struct kc_digest *)outflow->keys.data + outflow->position++;
        struct kc_label label;
        if (kc_db_read_label(db, kc_db_find_held(db, uid, key), uid, &label) &&
            kc_db_read_parcel(db, &label, &outflow->parcels[outflow->count]))
            bytes += kc_parcel_bytes(&outflow->parcels[outflow->count++]);
        else if (!outflow->everything)
            outflow->trouble = "the store did not keep one of the entries (store.max_size)";
    }
    if (db->failure || outflow->keys.failed)
        outflow->trouble = "the store cannot be read; see the daemon's log";
}

static void read_parcels_cb(struct kc_store_job *job)
{
    static const struct kc_errand_type writing = {.run = write_chunk, .end = write_chunk_cb};
    struct outflow *outflow = OF(job, job);
    struct kc_exchange *exchange = &outflow->exchange;
    if (!kc_exchange_resume(exchange))
        return;
    if (outflow->trouble) {
        kc_exchange_fail(exchange, kc_fail(KC_EIO, "%s", outflow->trouble));
        return;
    }
    exchange->steps++;
    kc_errand_start(&outflow->errand, &writing, exchange->server->loop, NULL);
}

static int send_more(struct kc_exchange *exchange, enum kc_message_type type, struct kc_span body)
{
    (void)body;
    struct outflow *outflow = OF(exchange, exchange);
    if (type != KC_MSG_MORE || kc_channel_is_sending(exchange->connection->peer.channel))
        return kc_fail(KC_EPROTOCOL, "message %u came out of turn", type);
    if (outflow->ended)
        kc_exchange_report(exchange, json_pack("{sI}", "entries", (json_int_t)outflow->entries));
    else
        kc_exchange_ask_store(exchange, &outflow->job, read_parcels, read_parcels_cb);
    return 0;
}

static void free_export(struct kc_exchange *exchange)
{
    struct outflow *outflow = OF(exchange, exchange);
    drop_parcels(outflow);
    kc_buffer_deinit(&outflow->keys);
    kc_buffer_deinit(&outflow->chunk);
    free(outflow);
}

int kc_export_start(struct kc_connection *connection, struct kc_span fields)
{
    static const struct kc_exchange_type exporting = {send_more, free_export};
    struct outflow *outflow = calloc(1, sizeof(*outflow));
    if (!outflow)
        return kc_fail_memory();
    struct kc_exchange *exchange = &outflow->exchange;
    kc_exchange_init(exchange, &exporting, connection);
    outflow->everything = kc_get_number(fields, KC_TAG_EVERYTHING);
    int rc = kc_user_charge(exchange->user, &exchange->charge, sizeof(*outflow));
    if (rc == 0 && !outflow->everything)
        rc = kc_exchange_take_keys(exchange, fields, sizeof(struct kc_digest), &outflow->keys);
    if (rc == 0)
        kc_exchange_ask_store(exchange, &outflow->job, read_parcels, read_parcels_cb);
    return rc;
}
