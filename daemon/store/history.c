#include "daemon/store/history.h"

#include "common/base/clock.h"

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
    kc_db_run(db,
              "DELETE FROM history WHERE uid = ?1 AND id <= ("
              "  SELECT id FROM history WHERE uid = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)",
              "ii", (int64_t)build->uid, (int64_t)KC_HISTORY_PER_USER);
    kc_db_run(db, "DELETE FROM history WHERE id < ?", "i",
              id - 16 - (int64_t)(db->limits.max_size / STORE_BYTES_PER_ROW));
    kc_db_commit(db);
}

bool kc_db_find_history(struct kc_db *db, const struct kc_past_build *like,
                        struct kc_past_build *out)
{
    sqlite3_stmt *row =
        kc_db_query(db,
                    "SELECT request, source, outline, failed, removed_ms"
                    "  FROM history WHERE uid = ? AND name = ?"
                    "  ORDER BY request = ? DESC, source = ? DESC, id DESC LIMIT 1",
                    "itdd", (int64_t)like->uid, like->name, &like->request, &like->source);
    if (!kc_db_row(db, row))
        return false;
    *out = (struct kc_past_build){.request = kc_db_digest(row, 0),
                                  .source = kc_db_digest(row, 1),
                                  .outline = kc_db_span(row, 2),
                                  .failed = sqlite3_column_int(row, 3),
                                  .removed_ms = (uint64_t)sqlite3_column_int64(row, 4)};
    return true;
}
