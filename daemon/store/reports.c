#include "daemon/store/reports.h"

#include "common/base/clock.h"
#include "common/base/units.h"
#include "daemon/store/eviction.h"
#include "daemon/store/history.h"
#include "daemon/store/records.h"

#define PAGE_ENTRIES 1000
#define VERIFY_ROUND_MS 20

/* The entries after ?2 that user ?1 holds. */
#define HELD_ENTRIES                                                                               \
    "FROM entries CROSS JOIN holds ON entry = id AND ?1 IN (uid, -1) WHERE id > ?2 GROUP BY id "   \
    "ORDER BY id"

static uint64_t number_at(sqlite3_stmt *row, int column)
{
    return (uint64_t)sqlite3_column_int64(row, column);
}

static void add_usage(json_t *object, sqlite3_stmt *row)
{
    kc_json_add(object, "entries", row ? number_at(row, 1) : 0);
    kc_json_add(object, "bytes", row ? number_at(row, 2) : 0);
}

/* The whole store counts as for store.max_size: with its rows, indexes and history. */
static void add_space(struct kc_db *db, const struct kc_report_query *query, json_t *answer)
{
    json_object_set(answer, "entry_bytes", json_object_get(answer, "bytes"));
    if (query->uid == KC_EVERYONE && json_integer_value(json_object_get(answer, "entries")) > 0)
        json_object_set_new(answer, "bytes", json_integer((json_int_t)kc_db_size(db)));

    struct kc_disk_space space = kc_db_disk_space(db);
    kc_json_add(answer, "free_bytes", space.free);
    kc_json_add(answer, "min_free", space.min_free);
    if (space.free < space.min_free)
        json_object_set_new(answer, "trouble",
                            json_sprintf("its disk has %s free, and store.min_free is %s",
                                         kc_format_bytes(space.free).text,
                                         kc_format_bytes(space.min_free).text));
}

bool kc_report_usage(struct kc_db *db, struct kc_report_query *query, json_t *answer)
{
    kc_db_trim_for_disk(db, 0); /* so that only a lack of space that lasts is reported */
    kc_db_reset(db);
    add_usage(answer, NULL);
    sqlite3_stmt *row = kc_db_query(
        db, "SELECT uid, entries, bytes FROM usage WHERE ? IN (uid, -1)", "i", query->uid);
    while (kc_db_row(db, row)) {
        int64_t uid = sqlite3_column_int64(row, 0);
        if (uid == query->uid)
            add_usage(answer, row);
        if (uid != KC_EVERYONE)
            add_usage(kc_json_user(answer, uid), row);
    }
    add_space(db, query, answer);
    if (*db->trouble)
        json_object_set_new(answer, "trouble", kc_json_text(db->trouble));
    return true;
}

static json_t *describe_entry(sqlite3_stmt *row)
{
    struct kc_record record = {.request = kc_db_digest(row, 1), .trace = kc_db_digest(row, 2)};
    struct kc_digest key = kc_record_key(&record);
    json_t *entry = json_pack(
        "{ss ss so so so sb}", "key", kc_digest_hex(&key).text, "kind", kc_db_text(row, 12), "name",
        kc_json_text(kc_db_text(row, 3)), "arch", kc_json_text(kc_db_text(row, 4)), "toolchain",
        kc_json_text(kc_db_text(row, 5)), "shared", sqlite3_column_int64(row, 6) == KC_EVERYONE);
    static const char *const numbers[] = {"bytes", "cost_ms", "used_ms", "hits", "pinned_until_ms"};
    for (int i = 0; i < (int)KC_COUNT(numbers); i++)
        kc_json_add(entry, numbers[i], number_at(row, 7 + i));
    return entry;
}

static json_t *describe_publisher(int64_t publisher)
{
    if (publisher >= 0)
        return json_integer(publisher);
    return json_string(publisher == KC_PUBLISHER_DAEMON ? "daemon" : "unknown");
}

/* For an administrator: whom the entry serves, whose it is, and who holds and pins it. */
static void add_users(json_t *entry, struct kc_db *db, const struct kc_report_query *query,
                      int64_t id)
{
    struct kc_record record = {0};
    json_t *holders = json_array(), *pinned_by = json_array();
    sqlite3_stmt *row = kc_db_query(db,
                                    "SELECT uid, pinned_ms > ?, owner, " KC_SQL_PUBLISHER
                                    "  FROM entries CROSS JOIN holds ON entry = id WHERE id = ?",
                                    "ii", (int64_t)kc_wall_ms(), id);
    while (kc_db_row(db, row)) {
        json_array_append_new(holders, json_integer(sqlite3_column_int64(row, 0)));
        if (sqlite3_column_int(row, 1))
            json_array_append_new(pinned_by, json_integer(sqlite3_column_int64(row, 0)));
        record.owner = sqlite3_column_int64(row, 2);
        record.publisher = sqlite3_column_int64(row, 3);
    }
    json_object_set_new(entry, "owner",
                        record.owner == KC_EVERYONE ? json_null() : json_integer(record.owner));
    json_object_set_new(entry, "publisher", describe_publisher(record.publisher));
    json_object_set_new(entry, "revoked",
                        json_boolean(kc_record_is_revoked(&record, query->trusted_publishers)));
    json_object_set_new(entry, "holders", holders);
    json_object_set_new(entry, "pinned_by", pinned_by);
}

static void add_page(json_t *answer, const char *name, json_t *rows,
                     const struct kc_report_query *query)
{
    json_object_set_new(answer, name, rows);
    if (query->shared && query->uid == KC_EVERYONE)
        json_object_set_new(answer, "all_users", json_true());
}

bool kc_report_entries(struct kc_db *db, struct kc_report_query *query, json_t *answer)
{
    json_t *entries = json_array();
    sqlite3_stmt *row = kc_db_query(
        db,
        "SELECT id, request, trace, name, arch, toolchain, owner, bytes,"
        "  cost_ms, max(used_ms), sum(hits), max(pinned_ms * (pinned_ms > ?4)), " KC_SQL_KIND
        " " HELD_ENTRIES " LIMIT ?3",
        "iiii", query->uid, query->cursor, (int64_t)PAGE_ENTRIES, (int64_t)kc_wall_ms());
    while (kc_db_row(db, row)) {
        json_t *entry = describe_entry(row);
        if (query->uid == KC_EVERYONE)
            add_users(entry, db, query, sqlite3_column_int64(row, 0));
        json_array_append_new(entries, entry);
        if (json_array_size(entries) == PAGE_ENTRIES)
            kc_json_add(answer, "cursor", number_at(row, 0));
    }
    add_page(answer, "entries", entries, query);
    return true;
}

/* A reason holds private paths and options, so of another's build there may be only its cause. */
bool kc_report_history(struct kc_db *db, struct kc_report_query *query, json_t *answer)
{
    json_t *builds = json_array();
    sqlite3_stmt *row = kc_db_query(
        db,
        "SELECT name, cause, iif(uid = ? OR ?, reason, cause), failed, built_ms, cost_ms, uid, id,"
        "  queued_ms FROM history LEFT JOIN queue_times ON build = id"
        "  WHERE ? IN (uid, -1) AND id > ? AND cause != '" KC_HISTORY_REUSED
        "' ORDER BY id LIMIT ?",
        "iiiii", query->asker, (int64_t)query->reads_store, query->uid, query->cursor,
        (int64_t)PAGE_ENTRIES);
    while (kc_db_row(db, row)) {
        json_array_append_new(
            builds,
            json_pack("{so so so sb sI sI sI sI}", "name", kc_json_text(kc_db_text(row, 0)),
                      "cause", kc_json_text(kc_db_text(row, 1)), "reason",
                      kc_json_text(kc_db_text(row, 2)), "failed", sqlite3_column_int(row, 3),
                      "built_ms", sqlite3_column_int64(row, 4), "cost_ms",
                      sqlite3_column_int64(row, 5), "uid", sqlite3_column_int64(row, 6),
                      "queued_ms", sqlite3_column_int64(row, 8)));
        if (json_array_size(builds) == PAGE_ENTRIES)
            kc_json_add(answer, "cursor", number_at(row, 7));
    }
    add_page(answer, "builds", builds, query);
    return true;
}

static void add_pinned(json_t *answer, struct kc_db *db, const struct kc_report_query *query)
{
    KC_BUFFER(holds);
    if (query->drops_selected)
        kc_db_select(db, &query->selection, KC_PINNED, SIZE_MAX, &holds);
    size_t count = kc_selected_by_entry(&holds);
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += ((struct kc_selected *)holds.data)[i].bytes;
    kc_json_add(answer, "pinned", count);
    kc_json_add(answer, "pinned_bytes", bytes);
}

bool kc_report_gc(struct kc_db *db, struct kc_report_query *query, json_t *answer)
{
    static const char count[] = "SELECT entries FROM usage WHERE uid = ?";
    static const char size[] = "SELECT bytes FROM usage WHERE uid = ?";
    int64_t entries = kc_db_run(db, count, "i", query->uid);
    int64_t bytes = kc_db_run(db, size, "i", query->uid);
    bool finished =
        !query->drops_selected || !kc_db_drop_selected(db, &query->selection, query->pins);
    if (finished) {
        add_pinned(answer, db, query);
        kc_db_trim(db, 0);
        kc_db_shrink(db);
    }
    entries -= kc_db_run(db, count, "i", query->uid);
    bytes -= kc_db_run(db, size, "i", query->uid);
    kc_json_add(answer, "removed", db->failure ? 0 : (uint64_t)entries);
    kc_json_add(answer, "freed_bytes", db->failure ? 0 : (uint64_t)bytes);
    return finished;
}

static void check_pages(struct kc_db *db)
{
    sqlite3_stmt *row = kc_db_query(db, "PRAGMA integrity_check(1)", "");
    if (kc_db_row(db, row) && strcmp(kc_db_text(row, 0), "ok") != 0)
        kc_db_fail(db, SQLITE_CORRUPT, kc_db_text(row, 0));
}

bool kc_report_verify(struct kc_db *db, struct kc_report_query *query, json_t *answer)
{
    kc_json_add(answer, "checked", 0);
    kc_json_add(answer, "damaged", 0);
    for (uint64_t until_ms = kc_now_ms() + VERIFY_ROUND_MS; kc_now_ms() < until_ms;) {
        query->cursor =
            kc_db_run(db, "SELECT id " HELD_ENTRIES " LIMIT 1", "ii", query->uid, query->cursor);
        if (query->cursor == 0) {
            if (query->uid == KC_EVERYONE) /* it holds up every read from the store */
                check_pages(db);
            return true;
        }
        kc_json_add(answer, "checked", 1);
        kc_json_add(answer, "damaged",
                    !kc_db_verify(db, query->cursor) && db->failure != SQLITE_NOMEM);
    }
    return db->failure != 0;
}
