#include "daemon/store/schema.h"

/* Code deletes only holds: triggers remove what nobody holds, and keep the sums. */
static const char version_1[] =
    /* Traces and artifacts, by the digest of their bytes, compressed. */
    "CREATE TABLE blobs (digest BLOB NOT NULL UNIQUE, data BLOB NOT NULL);"

    "CREATE TABLE entries ("
    "  id INTEGER PRIMARY KEY, request BLOB NOT NULL, trace BLOB NOT NULL, owner INTEGER NOT NULL,"
    "  artifact BLOB NOT NULL, key BLOB NOT NULL, seal BLOB NOT NULL, bytes INTEGER NOT NULL,"
    "  cost_ms INTEGER NOT NULL, created_ms INTEGER NOT NULL,"
    "  name TEXT NOT NULL, arch TEXT NOT NULL, toolchain TEXT NOT NULL,"
    "  UNIQUE (request, trace, owner));"
    "CREATE INDEX entries_by_key ON entries (key);"
    "CREATE INDEX entries_by_trace ON entries (trace);"
    "CREATE INDEX entries_by_artifact ON entries (artifact);"

    /* A user who has proved an entry's trace, and is charged for the entry. */
    "CREATE TABLE holds ("
    "  entry INTEGER NOT NULL, uid INTEGER NOT NULL, used_ms INTEGER NOT NULL,"
    "  hits INTEGER NOT NULL, pinned_ms INTEGER NOT NULL DEFAULT 0," /* until when */
    "  PRIMARY KEY (entry, uid)) WITHOUT ROWID;"
    "CREATE INDEX holds_by_user ON holds (uid, entry);"

    "CREATE TABLE usage (uid INTEGER PRIMARY KEY, entries INTEGER NOT NULL, bytes INTEGER NOT "
    "NULL);"
    "INSERT INTO usage VALUES (-1, 0, 0);"

    /* Batches of remembered file digests, good until the machine restarts. */
    "CREATE TABLE memos (id INTEGER PRIMARY KEY, boot TEXT NOT NULL, data BLOB NOT NULL);"

    /* Users' recent builds, with the reason for each. */
    "CREATE TABLE history ("
    "  id INTEGER PRIMARY KEY, uid INTEGER NOT NULL, name TEXT NOT NULL, request BLOB NOT NULL,"
    "  source BLOB NOT NULL, outline BLOB NOT NULL, cause TEXT NOT NULL, reason TEXT NOT NULL,"
    "  built_ms INTEGER NOT NULL, cost_ms INTEGER NOT NULL, failed INTEGER NOT NULL,"
    "  removed_ms INTEGER NOT NULL DEFAULT 0);"
    "CREATE INDEX history_by_user ON history (uid);"
    "CREATE INDEX history_by_name ON history (uid, name);"
    "CREATE INDEX history_by_request ON history (request, uid);"
    "CREATE TRIGGER hold_removing BEFORE DELETE ON holds BEGIN"
    "  UPDATE history SET removed_ms = strftime('%s') * 1000"
    "    WHERE request = (SELECT request FROM entries WHERE id = old.entry) AND uid = old.uid;"
    "END;"

    "CREATE TRIGGER hold_added AFTER INSERT ON holds BEGIN"
    "  INSERT INTO usage SELECT new.uid, 1, bytes FROM entries WHERE id = new.entry"
    "    ON CONFLICT (uid) DO UPDATE SET entries = entries + 1, bytes = bytes + excluded.bytes;"
    "END;"
    "CREATE TRIGGER hold_removed AFTER DELETE ON holds BEGIN"
    "  UPDATE usage SET entries = entries - 1,"
    "    bytes = bytes - coalesce((SELECT bytes FROM entries WHERE id = old.entry), 0)"
    "    WHERE uid = old.uid;"
    "  DELETE FROM entries WHERE id = old.entry"
    "    AND NOT EXISTS (SELECT 1 FROM holds WHERE entry = old.entry);"
    "END;"
    "CREATE TRIGGER entry_added AFTER INSERT ON entries BEGIN"
    "  UPDATE usage SET entries = entries + 1 WHERE uid = -1;"
    "END;"
    "CREATE TRIGGER entry_removed AFTER DELETE ON entries BEGIN"
    "  UPDATE usage SET entries = entries - 1 WHERE uid = -1;"
    "  DELETE FROM blobs WHERE digest IN (old.trace, old.artifact)"
    "    AND NOT EXISTS (SELECT 1 FROM entries WHERE trace = digest)"
    "    AND NOT EXISTS (SELECT 1 FROM entries WHERE artifact = digest);"
    "END;"
    "CREATE TRIGGER blob_added AFTER INSERT ON blobs BEGIN"
    "  UPDATE usage SET bytes = bytes + length(new.data) WHERE uid = -1;"
    "END;"
    "CREATE TRIGGER blob_removed AFTER DELETE ON blobs BEGIN"
    "  UPDATE usage SET bytes = bytes - length(old.data) WHERE uid = -1;"
    "END;";

const char *const kc_schema_steps[KC_STORE_VERSION] = {version_1};

#define KINDS_TABLE "kinds (entry INTEGER PRIMARY KEY, kind TEXT NOT NULL);"
#define PUBLISHERS_TABLE "publishers (entry INTEGER PRIMARY KEY, uid INTEGER NOT NULL);"
#define QUEUE_TIMES_TABLE "queue_times (build INTEGER PRIMARY KEY, queued_ms INTEGER NOT NULL);"
#define PEAKS_TABLE                                                                                \
    "peaks (uid INTEGER, command INTEGER, source INTEGER, bytes INTEGER NOT NULL,"                 \
    "  serial INTEGER NOT NULL, PRIMARY KEY (uid, command, source), UNIQUE (uid, serial))"         \
    "  WITHOUT ROWID;"

const char kc_schema_additions[] =
    "BEGIN;"
    "CREATE TABLE IF NOT EXISTS " KINDS_TABLE
    "CREATE TRIGGER IF NOT EXISTS kind_removed AFTER DELETE ON entries BEGIN"
    "  DELETE FROM kinds WHERE entry = old.id;"
    "END;"
    "CREATE TABLE IF NOT EXISTS " PUBLISHERS_TABLE
    "CREATE TRIGGER IF NOT EXISTS publisher_removed AFTER DELETE ON entries BEGIN"
    "  DELETE FROM publishers WHERE entry = old.id;"
    "END;"
    "CREATE TABLE IF NOT EXISTS " QUEUE_TIMES_TABLE
    "CREATE TRIGGER IF NOT EXISTS queue_time_removed AFTER DELETE ON history BEGIN"
    "  DELETE FROM queue_times WHERE build = old.id;"
    "END;"
    "CREATE TABLE IF NOT EXISTS " PEAKS_TABLE
    "CREATE INDEX IF NOT EXISTS entries_by_name ON entries (name);"
    "CREATE INDEX IF NOT EXISTS history_by_cause ON history (uid, " KC_SQL_IS_NO_BUILD ");"
    "COMMIT";

const char kc_schema_temporary_additions[] =
    "CREATE TEMP TABLE " KINDS_TABLE "CREATE TEMP TABLE " PUBLISHERS_TABLE
    "CREATE TEMP TABLE " QUEUE_TIMES_TABLE "CREATE TEMP TABLE " PEAKS_TABLE
    "CREATE TEMP TRIGGER stand_in_removed AFTER DELETE ON entries BEGIN"
    "  DELETE FROM kinds WHERE entry = old.id;"
    "  DELETE FROM publishers WHERE entry = old.id;"
    "END";

const char kc_schema_end_temporary_additions[] =
    "BEGIN;"
    "REPLACE INTO main.kinds SELECT * FROM temp.kinds;"
    "REPLACE INTO main.publishers SELECT * FROM temp.publishers;"
    "DROP TRIGGER stand_in_removed; DROP TABLE temp.kinds; DROP TABLE temp.publishers;"
    "DROP TABLE temp.queue_times; DROP TABLE temp.peaks;"
    "COMMIT";
