#include "daemon/store/history.h"

#include "common/base/clock.h"
#include "common/wire/wire.h"

/* One row for so much of store.max_size keeps the history to a few hundredths of the store. */
#define STORE_BYTES_PER_ROW (128 << 10)

void kc_db_add_history(struct kc_db *db, const struct kc_past_build *build)
{
    kc_db_begin(db);
    int64_t id = kc_db_run(
        db,
        "INSERT INTO history (uid, name, request, source, outline, cause, reason, built_ms,"
        "  cost_ms, failed) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
        "itddbttiii", (int64_t)build->uid, build->name, &build->request, &build->source,
        build->outline, build->cause, build->reason, (int64_t)kc_wall_ms(), (int64_t)build->cost_ms,
        (int64_t)build->failed);
    if (build->queued_ms > 0)
        kc_db_run(db, "REPLACE INTO queue_times VALUES (?, ?)", "ii", id,
                  (int64_t)build->queued_ms);
    kc_db_run(db,
              "DELETE FROM history WHERE id IN (SELECT id FROM history WHERE uid = ?1"
              "  AND " KC_SQL_IS_NO_BUILD " = (SELECT " KC_SQL_IS_NO_BUILD
              " FROM history WHERE id = ?3)"
              "  ORDER BY id DESC LIMIT -1 OFFSET ?2)",
              "iii", (int64_t)build->uid, (int64_t)KC_HISTORY_PER_USER, id);
    kc_db_run(db, "DELETE FROM history WHERE id < ?", "i",
              id - 16 - (int64_t)(db->limits.max_size / STORE_BYTES_PER_ROW));
    kc_db_commit(db);
}

struct kc_digest kc_outline_source(struct kc_span outline)
{
    struct kc_digest digest = {0};
    struct kc_span bytes = kc_get(outline, KC_TAG_SOURCE_DIGEST);
    if (bytes.size == sizeof(digest))
        memcpy(&digest, bytes.data, sizeof(digest));
    return digest;
}

struct kc_blob *kc_db_read_outline(struct kc_db *db, uid_t uid, const struct kc_digest *request)
{
    sqlite3_stmt *row = kc_db_query(
        db, "SELECT outline FROM history WHERE request = ? AND uid = ? ORDER BY id DESC LIMIT 1",
        "di", request, (int64_t)uid);
    KC_BUFFER(outline);
    struct kc_span rest = kc_db_row(db, row) ? kc_db_span(row, 0) : KC_SPAN("", 0);
    for (struct kc_field field; kc_field_next(&rest, &field) && field.tag != KC_TAG_REAL_FOLDERS;)
        kc_put(&outline, field.tag, field.value);
    sqlite3_reset(row);
    bool is_whole = kc_get(kc_buffer_span(&outline), KC_TAG_SOURCE_DIGEST).data && !outline.failed;
    return is_whole ? kc_blob_copy(kc_buffer_span(&outline)) : NULL;
}

bool kc_db_holds_namesake(struct kc_db *db, const struct kc_past_build *like)
{
    return kc_db_run(db,
                     "SELECT 1 FROM entries CROSS JOIN holds ON entry = id AND uid = ?"
                     "  WHERE name = ? AND request != ? LIMIT 1",
                     "itd", (int64_t)like->uid, like->name, &like->request);
}

#define PAST_BUILDS                                                                                \
    "SELECT request, source, outline, failed, removed_ms, cause = '" KC_HISTORY_UNCACHED           \
    "' AS uncached FROM history"

static bool read_past_build(struct kc_db *db, sqlite3_stmt *row, struct kc_past_build *out)
{
    if (!kc_db_row(db, row))
        return false;
    *out = (struct kc_past_build){.request = kc_db_digest(row, 0),
                                  .source = kc_db_digest(row, 1),
                                  .outline = kc_db_span(row, 2),
                                  .failed = sqlite3_column_int(row, 3),
                                  .uncached = sqlite3_column_int(row, 5),
                                  .removed_ms = (uint64_t)sqlite3_column_int64(row, 4)};
    return true;
}

bool kc_db_find_history(struct kc_db *db, const struct kc_past_build *like,
                        struct kc_past_build *out)
{
    return read_past_build(
        db,
        kc_db_query(db,
                    PAST_BUILDS
                    " WHERE uid = ? AND name = ?"
                    "  ORDER BY request = ? DESC, source = ? DESC, uncached, id DESC LIMIT 1",
                    "itdd", (int64_t)like->uid, like->name, &like->request, &like->source),
        out);
}

bool kc_db_find_own_history(struct kc_db *db, const struct kc_past_build *like,
                            struct kc_past_build *out)
{
    return read_past_build(db,
                           kc_db_query(db,
                                       PAST_BUILDS " WHERE request = ? AND uid = ?"
                                                   "  ORDER BY uncached, id DESC LIMIT 1",
                                       "di", &like->request, (int64_t)like->uid),
                           out);
}
