#include "daemon/store/peaks.h"

#define MOST_ROWS_PER_USER 4096
#define STORE_BYTES_PER_ROW (64 << 10) /* so that a small store keeps fewer */

void kc_db_add_peak(struct kc_db *db, const struct kc_peak_key *key, uint64_t bytes)
{
    /* Rows are numbered by user, so that the oldest are found without counting. */
    kc_db_begin(db);
    int64_t serial = kc_db_run(db,
                               "REPLACE INTO peaks SELECT ?1, ?2, ?3, ?4,"
                               "  coalesce(max(serial), 0) + 1 FROM peaks WHERE uid = ?1"
                               "  RETURNING serial",
                               "iiii", (int64_t)key->uid, (int64_t)key->command,
                               (int64_t)key->source, (int64_t)bytes);
    uint64_t rows = KC_MIN(16 + db->limits.max_size / STORE_BYTES_PER_ROW, MOST_ROWS_PER_USER);
    kc_db_run(db, "DELETE FROM peaks WHERE uid = ? AND serial <= ?", "ii", (int64_t)key->uid,
              serial - (int64_t)rows);
    kc_db_commit(db);
}

struct kc_peaks kc_db_read_peaks(struct kc_db *db, const struct kc_peak_key *key)
{
    sqlite3_stmt *row =
        kc_db_query(db,
                    "SELECT max(bytes * (source = ?)), max(bytes), count(*) FROM peaks"
                    "  WHERE uid = ? AND command = ?",
                    "iii", (int64_t)key->source, (int64_t)key->uid, (int64_t)key->command);
    if (!kc_db_row(db, row))
        return (struct kc_peaks){0};
    return (struct kc_peaks){.own_bytes = (uint64_t)sqlite3_column_int64(row, 0),
                             .sibling_bytes = (uint64_t)sqlite3_column_int64(row, 1),
                             .siblings = (uint64_t)sqlite3_column_int64(row, 2)};
}
