#include "daemon/store/name_report.h"

#include "daemon/store/records.h"

#define HAS_NAME "name IN (?2, ?2 || '.o', ?2 || '.so', ?2 || ' (nvcc)')"
#define MAX_ENTRIES "64"

static json_t *hex_of(struct kc_span bytes)
{
    KC_BUFFER(text);
    for (size_t i = 0; i < bytes.size; i++)
        kc_buffer_printf(&text, "%02x", (unsigned char)bytes.data[i]);
    return json_string(kc_buffer_text(&text));
}

/* Each column becomes a member of its own name. */
static json_t *describe_row(sqlite3_stmt *row)
{
    json_t *object = json_object();
    for (int i = 0; i < sqlite3_column_count(row); i++) {
        int type = sqlite3_column_type(row, i);
        json_object_set_new(object, sqlite3_column_name(row, i),
                            type == SQLITE_INTEGER ? json_integer(sqlite3_column_int64(row, i))
                            : type == SQLITE_BLOB  ? hex_of(kc_db_span(row, i))
                                                   : kc_json_text(kc_db_text(row, i)));
    }
    return object;
}

bool kc_report_name(struct kc_db *db, struct kc_report_query *query, json_t *answer)
{
    json_t *entries = json_array();
    sqlite3_stmt *row = kc_db_query(
        db,
        "SELECT found.*, cause, reason, outline FROM ("
        "  SELECT key, request, name, arch, used_ms, " KC_SQL_KIND " AS kind"
        "  FROM holds CROSS JOIN entries ON id = entry WHERE uid = ?1"
        "    AND (" HAS_NAME " OR length(?2) >= 6 AND instr(hex(key), upper(?2)) = 1)"
        "  ORDER BY used_ms DESC, id DESC LIMIT " MAX_ENTRIES ") AS found"
        "  LEFT JOIN history ON id = (SELECT max(id) FROM history"
        "    WHERE request = found.request AND uid = ?1 AND NOT failed) ORDER BY used_ms DESC",
        "it", query->asker, query->name);
    while (kc_db_row(db, row))
        json_array_append_new(entries, describe_row(row));
    json_object_set_new(answer, "entries", entries);

    row = kc_db_query(db,
                      "SELECT name, cause, reason, failed, removed_ms FROM history"
                      "  WHERE uid = ?1 AND " HAS_NAME " ORDER BY id DESC LIMIT 1",
                      "it", query->asker, query->name);
    if (kc_db_row(db, row))
        json_object_set_new(answer, "last", describe_row(row));
    return true;
}
