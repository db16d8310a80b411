/*
 * IMPORT: a bundle in CHUNKs, of which the last is empty. The daemon asks for each with MORE,
 * checks the whole, and adds it to the store in one transaction.
 */
#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/units.h"
#include "daemon/base/work.h"
#include "daemon/bundle/bundle.h"
#include "daemon/cache/transfer.h"
#include "daemon/server/rpc.h"
#include "daemon/store/eviction.h"
#include "daemon/store/pins.h"

/* One errand checks so much, so that a large bundle does not keep a thread from others. */
#define ERRAND_BYTES (UINT64_C(16) << 20)
#define ERRAND_ENTRIES 1000

#define ROW_BYTES 768 /* what the store takes for an entry besides its blobs */

struct inflow {
    struct kc_exchange exchange;
    struct kc_store_job job;
    struct kc_errand errand;
    struct kc_buffer bundle;
    struct kc_bundle_reader reader;
    struct kc_buffer entries; /* an array of struct kc_bundled */

    int64_t owner;
    uint64_t most_cost_ms;
    uint64_t bytes, room, added;
    char trouble[sizeof(((struct kc_db *)NULL)->trouble)];
};

#define OF(pointer, member) KC_CONTAINER(pointer, struct inflow, member)

static struct kc_bundled *entry_at(const struct inflow *inflow, size_t index)
{
    return (struct kc_bundled *)inflow->entries.data + index;
}

/* Gives whether it is new. One that the user has is only used. */
static bool add_entry(struct inflow *inflow, struct kc_db *db, const struct kc_bundled *entry)
{
    struct kc_new_record added = {
        .record = entry->label.record,
        .hold = {.uid = inflow->exchange.user->uid, .used_ms = kc_wall_ms()},
        .name = entry->label.name,
        .arch = entry->label.arch,
        .packed_trace = entry->packed_trace,
        .packed_artifact = entry->packed_artifact,
    };
    added.record.owner = inflow->owner;
    added.record.cost_ms = KC_MIN(added.record.cost_ms, inflow->most_cost_ms);

    struct kc_record held;
    struct kc_digest key = kc_record_key(&added.record);
    bool is_held = kc_db_read_record(db, kc_db_find_held(db, added.hold.uid, &key), &held) &&
                   (held.owner == KC_EVERYONE || held.owner == inflow->owner);
    if (is_held)
        kc_db_hold(db, &held, &added.hold);
    else
        kc_db_insert(db, &added);
    return !is_held;
}

static void add_entries(struct kc_store_job *job, struct kc_db *db)
{
    struct inflow *inflow = OF(job, job);
    kc_db_begin(db);
    for (size_t i = 0; i < inflow->reader.count; i++) {
        const struct kc_bundled *entry = entry_at(inflow, i);
        if (add_entry(inflow, db, entry)) {
            inflow->added++;
            inflow->bytes += entry->packed_trace.size + entry->packed_artifact.size + ROW_BYTES;
        }
    }
    inflow->room = kc_db_room(db, inflow->exchange.user->uid);
    if (inflow->bytes <= inflow->room)
        kc_db_commit(db);
    if (db->failure)
        snprintf(inflow->trouble, sizeof(inflow->trouble), "%s",
                 *db->trouble ? db->trouble : "it cannot be opened");
    else if (inflow->bytes <= inflow->room)
        kc_db_trim(db, 0);
}

static void add_entries_cb(struct kc_store_job *job)
{
    struct inflow *inflow = OF(job, job);
    struct kc_exchange *exchange = &inflow->exchange;
    for (size_t i = 0; i < inflow->reader.count; i++)
        kc_transfer_reload(&exchange->server->catalog, &entry_at(inflow, i)->label.record.request);
    if (!kc_exchange_resume(exchange))
        return;
    if (*inflow->trouble)
        kc_exchange_fail(exchange, kc_fail(KC_EIO, "the store failed: %s", inflow->trouble));
    else if (inflow->bytes > inflow->room)
        kc_exchange_fail(exchange,
                         kc_fail(KC_ELIMIT,
                                 "the bundle needs %s, and there is room for %s (80%% of "
                                 "store.max_size or store.max_size_per_user, less what is pinned)",
                                 kc_format_bytes(inflow->bytes).text,
                                 kc_format_bytes(inflow->room).text));
    else
        kc_exchange_report(
            exchange, json_pack("{sI sI sb}", "entries", (json_int_t)inflow->reader.count, "added",
                                (json_int_t)inflow->added, "shared", inflow->owner == KC_EVERYONE));
}

/* Gives 1 if there is more. */
static int check_entries(struct kc_errand *errand)
{
    struct inflow *inflow = OF(errand, errand);
    uint64_t until_bytes = inflow->reader.unpacked_bytes + ERRAND_BYTES;
    for (int i = 0; i < ERRAND_ENTRIES && inflow->reader.unpacked_bytes < until_bytes; i++) {
        struct kc_bundled entry;
        int rc = kc_bundle_next(&inflow->reader, &entry);
        if (rc <= 0)
            return rc;
        kc_buffer_append(&inflow->entries, KC_SPAN_OF(entry));
    }
    return 1;
}

static void check_more(struct inflow *inflow);

static void check_entries_cb(struct kc_errand *errand)
{
    struct inflow *inflow = OF(errand, errand);
    struct kc_exchange *exchange = &inflow->exchange;
    if (!kc_exchange_resume(exchange))
        return;
    int rc = errand->rc < 0 ? errand->rc : kc_buffer_check(&inflow->entries);
    if (rc == 0)
        rc = kc_user_charge(exchange->user, &exchange->charge,
                            inflow->bundle.size + inflow->entries.size - exchange->charge.bytes);
    if (rc < 0)
        kc_exchange_fail(exchange, rc);
    else if (errand->rc > 0)
        check_more(inflow);
    else
        kc_exchange_ask_store(exchange, &inflow->job, add_entries, add_entries_cb);
}

static void check_more(struct inflow *inflow)
{
    static const struct kc_errand_type checking = {.run = check_entries, .end = check_entries_cb};
    inflow->exchange.steps++;
    kc_errand_start(&inflow->errand, &checking, inflow->exchange.server->loop, NULL);
}

static int ask_for_more(struct kc_exchange *exchange)
{
    kc_channel_send(exchange->connection->peer.channel, KC_MSG_MORE, NULL, NULL);
    return 0;
}

static int take_chunk(struct kc_exchange *exchange, enum kc_message_type type, struct kc_span body)
{
    struct inflow *inflow = OF(exchange, exchange);
    if (type != KC_MSG_CHUNK || kc_channel_is_sending(exchange->connection->peer.channel))
        return kc_fail(KC_EPROTOCOL, "message %u came out of turn", type);
    int rc = kc_user_charge(exchange->user, &exchange->charge, body.size);
    if (rc < 0)
        return rc;

    /* Each time, so that a large file of another kind is refused at once. */
    kc_buffer_append(&inflow->bundle, body);
    rc = kc_buffer_check(&inflow->bundle);
    if (rc == 0)
        rc = kc_bundle_open(&inflow->reader, kc_buffer_span(&inflow->bundle));
    if (rc < 0 || body.size > 0)
        return rc < 0 ? rc : ask_for_more(exchange);
    check_more(inflow);
    return 0;
}

static void free_inflow(struct kc_exchange *exchange)
{
    struct inflow *inflow = OF(exchange, exchange);
    kc_buffer_deinit(&inflow->bundle);
    kc_buffer_deinit(&inflow->entries);
    free(inflow);
}

int kc_import_start(struct kc_connection *connection)
{
    static const struct kc_exchange_type importing = {take_chunk, free_inflow};
    const struct kc_user *user = connection->peer.user;
    struct inflow *inflow = calloc(1, sizeof(*inflow));
    if (!inflow)
        return kc_fail_memory();
    kc_exchange_init(&inflow->exchange, &importing, connection);
    inflow->owner = kc_user_is_trusted_publisher(user) ? KC_EVERYONE : user->uid;
    inflow->most_cost_ms = user->config->lease_timeout_ms;
    return ask_for_more(&inflow->exchange);
}
