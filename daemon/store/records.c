#include "daemon/store/records.h"

#include <stdio.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "daemon/base/log.h"
#include "daemon/store/packing.h"

#define MAX_MEMO_BYTES (UINT64_C(8) << 20)

#define RECORD_COLUMNS                                                                             \
    "id, request, trace, artifact, owner, cost_ms, toolchain, seal, " KC_SQL_KIND                  \
    ", " KC_SQL_PUBLISHER

struct kc_digest kc_record_key(const struct kc_record *record)
{
    return kc_digest_join(&record->request, &record->trace);
}

bool kc_record_is_revoked(const struct kc_record *record, const struct kc_uids *trusted)
{
    return record->owner == KC_EVERYONE && record->publisher >= 0 &&
           !kc_uids_contain(trusted, (uid_t)record->publisher);
}

bool kc_record_serves(const struct kc_record *record, uid_t uid, const struct kc_uids *trusted)
{
    if (kc_record_is_revoked(record, trusted))
        return record->publisher == uid;
    return record->owner == KC_EVERYONE || record->owner == uid;
}

struct kc_digest kc_record_seal(const struct kc_record *record)
{
    struct kc_hasher hasher;
    kc_hasher_init(&hasher);
    kc_hasher_add(&hasher, KC_SPAN_OF(record->request));
    kc_hasher_add(&hasher, KC_SPAN_OF(record->trace));
    kc_hasher_add(&hasher, KC_SPAN_OF(record->artifact));
    kc_hasher_add(&hasher, KC_SPAN_OF(record->owner));
    return kc_hasher_finish(&hasher);
}

/* Gives the size of the blob as it is stored. */
static int64_t add_blob(struct kc_db *db, const struct kc_digest *digest, struct kc_span packed)
{
    kc_db_run(db, "INSERT INTO blobs VALUES (?, ?) ON CONFLICT DO NOTHING", "db", digest, packed);
    return (int64_t)packed.size;
}

static void drop_old_versions(struct kc_db *db, const struct kc_digest *request, int64_t uid)
{
    kc_db_run(db,
              "DELETE FROM holds WHERE uid = ?2 AND entry IN ("
              "  SELECT id FROM (SELECT id, used_ms,"
              "      row_number() OVER (ORDER BY used_ms DESC, id DESC) AS place"
              "    FROM entries CROSS JOIN holds ON entry = id AND uid = ?2"
              "    WHERE request = ?1 AND pinned_ms <= ?3)"
              "  WHERE place > ?4 OR place > ?5 AND used_ms < ?3 - ?6)",
              "diiiii", request, uid, (int64_t)kc_wall_ms(), (int64_t)KC_MAX_VERSIONS,
              (int64_t)KC_KEPT_VERSIONS, (int64_t)KC_IDLE_VERSION_MS);
}

/* Once a daemon has built these very bytes, they depend on nobody's being trusted. */
static void set_publisher(struct kc_db *db, int64_t id, const struct kc_record *record)
{
    if (record->owner == KC_EVERYONE && record->publisher != KC_PUBLISHER_UNKNOWN)
        kc_db_run(db,
                  "INSERT INTO publishers VALUES (?1, ?2)"
                  "  ON CONFLICT (entry) DO UPDATE SET uid = ?2 WHERE uid != ?3",
                  "iii", id, record->publisher, KC_PUBLISHER_DAEMON);
}

int64_t kc_db_insert(struct kc_db *db, const struct kc_new_record *added)
{
    const struct kc_record *record = &added->record;
    struct kc_digest key = kc_record_key(record), seal = kc_record_seal(record);
    kc_db_run(db,
              "DELETE FROM holds WHERE entry IN (SELECT id FROM entries"
              "  WHERE request = ? AND trace = ? AND owner = ? AND seal != ?)",
              "ddid", &record->request, &record->trace, record->owner, &seal);

    int64_t bytes = add_blob(db, &record->trace, added->packed_trace) +
                    add_blob(db, &record->artifact, added->packed_artifact);
    int64_t id = kc_db_run(
        db,
        "INSERT INTO entries (request, trace, owner, artifact, seal, bytes, cost_ms, created_ms,"
        "  name, arch, toolchain, key) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        "  ON CONFLICT (request, trace, owner) DO UPDATE SET cost_ms = excluded.cost_ms RETURNING "
        "id",
        "ddiddiiitttd", &record->request, &record->trace, record->owner, &record->artifact, &seal,
        bytes, (int64_t)record->cost_ms, (int64_t)kc_wall_ms(), added->name, added->arch,
        record->toolchain, &key);
    kc_db_run(db, "REPLACE INTO kinds VALUES (?, ?)", "it", id, kc_kind_name(record->kind));
    set_publisher(db, id, record);
    kc_db_hold(db, record, &added->hold);
    drop_old_versions(db, &record->request, added->hold.uid);
    return id;
}

int64_t kc_db_add(struct kc_db *db, const struct kc_new_record *added)
{
    kc_db_begin(db);
    int64_t id = kc_db_insert(db, added);
    kc_db_commit(db);
    if (!db->failure) /* only here, since a smaller write may succeed on a full disk */
        db->trouble[0] = '\0';
    return id;
}

void kc_db_hold(struct kc_db *db, const struct kc_record *record, const struct kc_hold *hold)
{
    kc_db_run(db,
              "INSERT INTO holds (entry, uid, used_ms, hits) SELECT id, ?, ?, ? FROM entries"
              "  WHERE request = ? AND trace = ? AND owner = ?"
              "  ON CONFLICT (entry, uid) DO UPDATE SET used_ms = max(used_ms, excluded.used_ms),"
              "    hits = hits + excluded.hits",
              "iiiddi", (int64_t)hold->uid, (int64_t)hold->used_ms, (int64_t)hold->hits,
              &record->request, &record->trace, record->owner);
}

struct kc_blob *kc_db_read_blob(struct kc_db *db, const struct kc_digest *digest)
{
    sqlite3_stmt *query = kc_db_query(db, "SELECT data FROM blobs WHERE digest = ?", "d", digest);
    struct kc_blob *packed = NULL;
    if (kc_db_row(db, query) && !(packed = kc_blob_copy(kc_db_span(query, 0))))
        kc_db_fail(db, SQLITE_NOMEM, kc_strerror(KC_ENOMEM));
    sqlite3_reset(query);
    return packed;
}

int kc_unpack_checked(struct kc_blob **out, struct kc_span packed, const struct kc_digest *digest)
{
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *bytes = NULL;
    int rc = kc_unpack(&bytes, packed);
    if (rc < 0)
        return rc;
    struct kc_digest found = kc_digest_of(kc_blob_span(bytes));
    if (!kc_digest_equal(&found, digest))
        return kc_fail(KC_EPROTOCOL, "its digest is wrong");
    *out = KC_TAKE(bytes);
    return 0;
}

void kc_db_drop_blob(struct kc_db *db, const struct kc_digest *digest)
{
    kc_db_begin(db);
    if (kc_db_run(db,
                  "DELETE FROM holds WHERE entry IN (SELECT id FROM entries"
                  "  WHERE trace = ?1 OR artifact = ?1) RETURNING 1",
                  "d", digest))
        kc_log(LOG_WARNING, "dropped the damaged blob %.16s", kc_digest_hex(digest).text);
    kc_db_run(db, "DELETE FROM blobs WHERE digest = ?", "d", digest);
    kc_db_commit(db);
}

static struct kc_blob *read_checked(struct kc_db *db, const struct kc_digest *digest)
{
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *packed = kc_db_read_blob(db, digest);
    struct kc_blob *bytes = NULL;
    int rc = kc_unpack_checked(&bytes, kc_blob_span(packed), digest);
    if (rc == KC_ENOMEM)
        kc_db_fail(db, SQLITE_NOMEM, kc_strerror(rc));
    else if (rc < 0)
        kc_db_drop_blob(db, digest);
    return bytes;
}

bool kc_db_read_record(struct kc_db *db, int64_t id, struct kc_record *out)
{
    sqlite3_stmt *query =
        kc_db_query(db, "SELECT " RECORD_COLUMNS " FROM entries WHERE id = ?", "i", id);
    if (!kc_db_row(db, query))
        return false;
    *out = (struct kc_record){.request = kc_db_digest(query, 1),
                              .trace = kc_db_digest(query, 2),
                              .artifact = kc_db_digest(query, 3),
                              .owner = sqlite3_column_int64(query, 4),
                              .publisher = sqlite3_column_int64(query, 9),
                              .cost_ms = (uint64_t)sqlite3_column_int64(query, 5)};
    snprintf(out->toolchain, sizeof(out->toolchain), "%s", kc_db_text(query, 6));
    kc_kind_parse(&out->kind, kc_db_text(query, 8));
    struct kc_digest stored = kc_db_digest(query, 7), seal = kc_record_seal(out);
    sqlite3_reset(query);
    if (kc_digest_equal(&stored, &seal))
        return true;

    kc_log(LOG_WARNING, "dropped a damaged entry");
    kc_db_run(db, "DELETE FROM holds WHERE entry = ?", "i", id);
    return false;
}

static void load_entry(struct kc_db *db, int64_t id, const struct kc_digest *request,
                       kc_record_fn *visit, void *context)
{
    struct kc_record record;
    if (!kc_db_read_record(db, id, &record) || !kc_digest_equal(&record.request, request))
        return;
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *trace = read_checked(db, &record.trace);

    KC_BUFFER(holds);
    sqlite3_stmt *query =
        kc_db_query(db, "SELECT uid, used_ms FROM holds WHERE entry = ?", "i", id);
    while (kc_db_row(db, query)) {
        struct kc_hold hold = {.uid = (uid_t)sqlite3_column_int64(query, 0),
                               .used_ms = (uint64_t)sqlite3_column_int64(query, 1)};
        kc_buffer_append(&holds, KC_SPAN_OF(hold));
    }
    if (trace)
        visit(context, &record, trace, kc_buffer_span(&holds));
}

void kc_db_load(struct kc_db *db, const struct kc_digest *request, kc_record_fn *visit,
                void *context)
{
    /* Listed first, because loading may delete rows. */
    KC_BUFFER(ids);
    sqlite3_stmt *query =
        kc_db_query(db, "SELECT id FROM entries WHERE request = ? ORDER BY id", "d", request);
    while (kc_db_row(db, query))
        kc_buffer_append(&ids, KC_SPAN_OF((int64_t){sqlite3_column_int64(query, 0)}));
    for (size_t i = 0; i < ids.size / sizeof(int64_t); i++)
        load_entry(db, ((int64_t *)ids.data)[i], request, visit, context);
}

bool kc_db_verify(struct kc_db *db, int64_t id)
{
    struct kc_record record;
    if (!kc_db_read_record(db, id, &record))
        return false;
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *trace = read_checked(db, &record.trace);
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *artifact = read_checked(db, &record.artifact);
    return trace && artifact;
}

void kc_db_add_memo(struct kc_db *db, const char *boot, struct kc_span batch)
{
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *packed = kc_pack(batch);
    if (!packed)
        return;
    kc_db_begin(db);
    kc_db_run(db, "INSERT INTO memos (boot, data) VALUES (?, ?)", "tb", boot, kc_blob_span(packed));
    kc_db_run(db,
              "DELETE FROM memos WHERE boot != ? OR id IN (SELECT id FROM"
              "  (SELECT id, sum(length(data) + 256) OVER (ORDER BY id DESC) AS newer FROM memos)"
              "  WHERE newer > ?)",
              "ti", boot, (int64_t)KC_MIN(MAX_MEMO_BYTES, db->limits.max_size / 16));
    kc_db_commit(db);
}

void kc_db_load_memos(struct kc_db *db, const char *boot,
                      void (*visit)(void *context, struct kc_span batch), void *context)
{
    sqlite3_stmt *query =
        kc_db_query(db, "SELECT data FROM memos WHERE boot = ? ORDER BY id", "t", boot);
    while (kc_db_row(db, query)) {
        KC_CLEANUP(kc_blob_unrefp) struct kc_blob *batch = NULL;
        if (kc_unpack(&batch, kc_db_span(query, 0)) == 0)
            visit(context, kc_blob_span(batch));
    }
}
