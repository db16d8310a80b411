#include "daemon/store/database.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/wire/kinds.h"
#include "daemon/base/log.h"
#include "daemon/store/wal.h"

#define REOPEN_INTERVAL_MS (5 * KC_SECOND_MS)
#define AUTO_MIN_FREE_BYTES (UINT64_C(256) << 20)
#define LOG_ROOM_BYTES (UINT64_C(256) << 10)

enum {
    PAGE_BYTES = 4096,
    USER_VERSION_OFFSET = 60, /* in SQLite's header */
    BUSY_TIMEOUT_MS = 1000
};

void kc_db_fail(struct kc_db *db, int code, const char *cause)
{
    if (db->failure)
        return;
    db->failure = code & 0xff;
    if (strncmp(db->trouble, cause, sizeof(db->trouble) - 1) != 0)
        kc_log(LOG_WARNING, "the store %s failed: %s", kc_buffer_text(&db->path), cause);
    snprintf(db->trouble, sizeof(db->trouble), "%s", cause);
}

/* SQLite reports a quota that is used up, or no space for its log's index, as any other error. */
static bool lacks_space(struct kc_db *db, int code)
{
    int error = sqlite3_system_errno(db->handle);
    return (code == SQLITE_IOERR || code == SQLITE_CANTOPEN) &&
           (error == ENOSPC || error == EDQUOT);
}

static bool check(struct kc_db *db, int code)
{
    if (code != SQLITE_OK && code != SQLITE_ROW && code != SQLITE_DONE)
        kc_db_fail(db, lacks_space(db, code) ? SQLITE_FULL : code, sqlite3_errmsg(db->handle));
    return !db->failure;
}

static void run_script(struct kc_db *db, const char *sql)
{
    if (db->handle && !db->failure)
        check(db, sqlite3_exec(db->handle, sql, NULL, NULL, NULL));
}

static sqlite3_stmt *prepare(struct kc_db *db, const char *sql)
{
    if (!db->handle)
        db->failure = SQLITE_CANTOPEN;
    if (db->failure)
        return NULL;
    sqlite3_stmt *query = kc_map_get(&db->statements, kc_span_text(sql));
    if (query) {
        sqlite3_reset(query);
    } else if (check(db, sqlite3_prepare_v2(db->handle, sql, -1, &query, NULL)) &&
               kc_map_put(&db->statements, kc_span_text(sql), query) < 0) {
        sqlite3_finalize(query);
        kc_db_fail(db, SQLITE_NOMEM, kc_error_message());
    }
    return db->failure ? NULL : query;
}

sqlite3_stmt *kc_db_query(struct kc_db *db, const char *sql, const char *types, ...)
{
    sqlite3_stmt *query = prepare(db, sql);
    va_list arguments;
    va_start(arguments, types);
    for (int i = 1; query && *types; i++, types++) {
        if (*types == 'i') {
            check(db, sqlite3_bind_int64(query, i, va_arg(arguments, int64_t)));
        } else if (*types == 't') {
            check(db, sqlite3_bind_text(query, i, va_arg(arguments, const char *), -1, NULL));
        } else {
            struct kc_span bytes = *types == 'b'
                                       ? va_arg(arguments, struct kc_span)
                                       : KC_SPAN_OF(*va_arg(arguments, const struct kc_digest *));
            check(db, sqlite3_bind_blob64(query, i, bytes.data, bytes.size, NULL));
        }
    }
    va_end(arguments);
    return query;
}

bool kc_db_row(struct kc_db *db, sqlite3_stmt *query)
{
    if (db->failure)
        return false;
    int code = sqlite3_step(query);
    return check(db, code) && code == SQLITE_ROW;
}

int64_t kc_db_finish(struct kc_db *db, sqlite3_stmt *query)
{
    if (!kc_db_row(db, query))
        return 0;
    int64_t first = sqlite3_column_int64(query, 0);
    while (kc_db_row(db, query))
        ;
    return first;
}

void kc_db_begin(struct kc_db *db)
{
    kc_db_run(db, "BEGIN IMMEDIATE", "");
}

void kc_db_commit(struct kc_db *db)
{
    kc_db_run(db, "COMMIT", "");
}

struct kc_span kc_db_span(sqlite3_stmt *query, int column)
{
    const char *data = sqlite3_column_blob(query, column);
    return data ? KC_SPAN(data, (size_t)sqlite3_column_bytes(query, column)) : KC_SPAN("", 0);
}

const char *kc_db_text(sqlite3_stmt *query, int column)
{
    const unsigned char *text = sqlite3_column_text(query, column);
    return text ? (const char *)text : "";
}

struct kc_digest kc_db_digest(sqlite3_stmt *query, int column)
{
    struct kc_digest digest = {0};
    struct kc_span bytes = kc_db_span(query, column);
    if (bytes.size == sizeof(digest))
        memcpy(&digest, bytes.data, sizeof(digest));
    return digest;
}

static void record_dropped(sqlite3_context *call, int count, sqlite3_value **values)
{
    struct kc_db *db = sqlite3_user_data(call);
    struct kc_digest digests[2] = {0};
    for (int i = 0; i < count; i++)
        if (sqlite3_value_bytes(values[i]) == sizeof(digests[i]))
            memcpy(&digests[i], sqlite3_value_blob(values[i]), sizeof(digests[i]));
    kc_buffer_append(&db->dropped, KC_SPAN_OF(((struct kc_dropped){digests[0], digests[1]})));
}

static void kind_of(sqlite3_context *call, int count, sqlite3_value **values)
{
    (void)count;
    const char *name = (const char *)sqlite3_value_text(values[0]);
    const char *entry_name = (const char *)sqlite3_value_text(values[2]);
    enum kc_kind kind =
        kc_kind_of(name ? name : "", sqlite3_value_int(values[1]), entry_name ? entry_name : "");
    sqlite3_result_text(call, kc_kind_name(kind), -1, SQLITE_STATIC);
}

static void disconnect(struct kc_db *db)
{
    KC_MAP_EACH (query, &db->statements, sqlite3_stmt)
        sqlite3_finalize(query);
    kc_map_deinit(&db->statements);
    sqlite3_close(KC_TAKE(db->handle));
}

static void migrate(struct kc_db *db, int64_t version)
{
    if (version < 0)
        kc_db_fail(db, SQLITE_CORRUPT, "its format version is not valid");
    if (version == 0)
        run_script(db, "PRAGMA auto_vacuum = INCREMENTAL");
    run_script(db, db->in_place ? "PRAGMA journal_mode = MEMORY" : "PRAGMA journal_mode = WAL");
    for (; !db->failure && version < KC_STORE_VERSION; version++) {
        KC_BUFFER(script);
        kc_buffer_printf(&script, "BEGIN IMMEDIATE; %s PRAGMA user_version = %d; COMMIT",
                         kc_schema_steps[version], (int)version + 1);
        run_script(db, kc_buffer_text(&script));
    }
}

/* A damaged trigger may still be valid SQL, and would then keep wrong sums for ever. */
static void check_triggers(struct kc_db *db)
{
    if (kc_db_run(db,
                  "SELECT count(*) FROM sqlite_master WHERE type = 'trigger'"
                  "  AND instr(?1, 'TRIGGER ' || name || ' ') AND NOT instr(?1, sql)",
                  "t", kc_schema_steps[0]))
        kc_db_fail(db, SQLITE_CORRUPT, "one of its triggers is not as it was made");
}

static bool try_transaction(struct kc_db *db, const char *sql)
{
    if (sqlite3_exec(db->handle, sql, NULL, NULL, NULL) == SQLITE_OK)
        return true;
    sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL);
    return false;
}

/* A full or read-only disk is no reason to go without the entries that are there. */
static void add_to_schema(struct kc_db *db)
{
    db->has_stand_ins = !db->failure && !try_transaction(db, kc_schema_additions);
    if (db->has_stand_ins)
        run_script(db, kc_schema_temporary_additions);
}

/* A publisher who is known only in memory could not be distrusted after a restart. */
static void replace_stand_ins(struct kc_db *db)
{
    if (db->handle && db->has_stand_ins && !db->failure && try_transaction(db, kc_schema_additions))
        db->has_stand_ins = !try_transaction(db, kc_schema_end_temporary_additions);
}

static int check_version(const char *path, int64_t version)
{
    if (version <= KC_STORE_VERSION)
        return 0;
    return kc_fail(KC_EIO,
                   "the store %s has format %lld, of a newer release; kerncache %s reads format %d",
                   path, (long long)version, KC_VERSION, KC_STORE_VERSION);
}

int kc_db_check_version(const char *folder)
{
    KC_BUFFER(path);
    kc_buffer_printf(&path, "%s/" KC_STORE_FILE, folder);
    KC_CLEANUP(kc_closep) int fd = open(kc_buffer_text(&path), O_RDONLY | O_CLOEXEC);
    struct {
        char start[USER_VERSION_OFFSET];
        uint32_t version;
    } header;
    if (fd < 0 || read(fd, &header, sizeof(header)) != sizeof(header) ||
        !kc_text_after(header.start, "SQLite format 3"))
        return 0;
    return check_version(path.data, (int32_t)be32toh(header.version));
}

/* Leaves `failure` set if the file is not usable. */
static int connect_to(struct kc_db *db, const char *name, int flags)
{
    db->failure = 0;
    int code = sqlite3_open_v2(name, &db->handle, flags | SQLITE_OPEN_NOMUTEX, NULL);
    if (!check(db, code))
        return 0;
    sqlite3_busy_timeout(db->handle, BUSY_TIMEOUT_MS);
    if (db->in_place) /* which spares a log that is left the file for its index */
        run_script(db, "PRAGMA locking_mode = EXCLUSIVE");

    /* Until the version is known, closing must not fold a later release's log into its file. */
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    int64_t version = kc_db_run(db, "PRAGMA user_version", "");
    if (check_version(kc_buffer_text(&db->path), version) < 0) {
        db->failure = SQLITE_CANTOPEN;
        return KC_EIO;
    }
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);

    /* SQLite takes some damage to its header for a format that it must not write. */
    if (flags & SQLITE_OPEN_READWRITE && sqlite3_db_readonly(db->handle, "main") == 1 &&
        eaccess(name, W_OK) == 0)
        kc_db_fail(db, SQLITE_CORRUPT, "its header forbids writing");
    if (flags & SQLITE_OPEN_READWRITE)
        migrate(db, version);
    check_triggers(db);
    sqlite3_create_function(db->handle, "record_dropped", 2, SQLITE_UTF8, db, record_dropped, NULL,
                            NULL);
    sqlite3_create_function(db->handle, "kind_of", 3, SQLITE_UTF8, NULL, kind_of, NULL, NULL);
    run_script(db, "PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY;"
                   "PRAGMA cell_size_check = ON; PRAGMA secure_delete = FAST;"
                   "CREATE TEMP TRIGGER entry_dropped AFTER DELETE ON entries BEGIN"
                   "  SELECT record_dropped(old.request, old.seal);"
                   "END");
    add_to_schema(db);
    kc_db_set_limits(db, db->limits);
    return 0;
}

/* Our statements are right, so an error in one means that the schema or an index is not. */
static bool is_damage(int failure)
{
    return failure == SQLITE_CORRUPT || failure == SQLITE_NOTADB || failure == SQLITE_ERROR ||
           failure == SQLITE_CONSTRAINT || failure == SQLITE_MISMATCH;
}

static const char *const suffixes[] = {"-wal", "-shm", ""};

struct file_name {
    char text[PATH_MAX + 16];
};

static struct file_name file_name(const struct kc_db *db, const char *infix, const char *suffix)
{
    struct file_name name;
    snprintf(name.text, sizeof(name.text), "%s%s%s", kc_buffer_text(&db->path), infix, suffix);
    return name;
}

void kc_db_delete_damaged(struct kc_db *db)
{
    for (size_t i = 0; i < KC_COUNT(suffixes); i++)
        unlink(file_name(db, ".damaged", suffixes[i]).text);
}

static void set_aside(struct kc_db *db)
{
    const char *path = kc_buffer_text(&db->path);
    kc_db_delete_damaged(db);
    for (size_t i = 0; i < KC_COUNT(suffixes); i++)
        rename(file_name(db, "", suffixes[i]).text, file_name(db, ".damaged", suffixes[i]).text);
    kc_log(LOG_ERR, "the store is damaged: set aside as %s.damaged, starting an empty one", path);
    db->emptied = true;
    db->trouble[0] = '\0';
}

/* On a read-only disk SQLite cannot make the index of its log, unless told that nothing changes. */
static int connect_read_only(struct kc_db *db)
{
    KC_BUFFER(uri);
    kc_buffer_printf(&uri, "file:");
    for (size_t i = 0; i < db->path.size; i++)
        kc_buffer_printf(&uri, "%%%02x", (unsigned char)db->path.data[i]);
    kc_buffer_printf(&uri, "?immutable=1");
    return connect_to(db, kc_buffer_text(&uri), SQLITE_OPEN_READONLY | SQLITE_OPEN_URI);
}

/* Deleting through a log needs space before it frees any. Without one, a crash can do damage. */
static int connect_in_place(struct kc_db *db, int flags)
{
    const char *path = kc_buffer_text(&db->path);
    disconnect(db);
    db->in_place = true;
    int rc = connect_to(db, path, flags);
    if (db->failure == SQLITE_FULL) {
        disconnect(db);
        kc_log(LOG_NOTICE, "moving the log of the store %s through memory, for lack of space",
               path);
        if (kc_wal_checkpoint_via_memory(path) == KC_EPROTOCOL)
            set_aside(db);
        rc = connect_to(db, path, flags);
    }
    if (!db->failure)
        db->trouble[0] = '\0';
    return rc;
}

static bool holds_folder(const struct kc_db *db)
{
    return !db->claim_folder || db->claim_folder(db->claim_context);
}

static bool has_content(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && file.st_size > 0 &&
           access(path, R_OK) == 0;
}

static int reopen(struct kc_db *db)
{
    const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
    const char *path = kc_buffer_text(&db->path);
    disconnect(db);
    db->opened_ms = kc_now_ms();
    db->in_place = false;
    if (!holds_folder(db)) {
        snprintf(db->trouble, sizeof(db->trouble), "%s", kc_error_message());
        db->failure = 0;
        return 0;
    }
    int rc = is_damage(db->failure) || db->failure == SQLITE_FULL ? 0 : connect_to(db, path, flags);
    if (is_damage(db->failure)) {
        disconnect(db);
        set_aside(db);
        rc = connect_to(db, path, flags);
    }
    if (db->failure == SQLITE_FULL)
        rc = connect_in_place(db, flags);
    if (rc == 0 && db->failure && has_content(path)) {
        disconnect(db);
        rc = connect_read_only(db);
    }
    if (db->failure)
        disconnect(db);
    db->failure = 0;
    return rc;
}

int kc_db_open(struct kc_db *db, const char *folder, struct kc_store_limits limits)
{
    *db = (struct kc_db){.limits = limits};
    kc_buffer_printf(&db->path, "%s/" KC_STORE_FILE, folder);
    int rc = kc_buffer_check(&db->path);
    if (rc == 0)
        rc = reopen(db);
    if (rc < 0)
        kc_db_close(db);
    return rc;
}

void kc_db_close(struct kc_db *db)
{
    disconnect(db);
    kc_buffer_deinit(&db->path);
    kc_buffer_deinit(&db->dropped);
}

void kc_db_set_limits(struct kc_db *db, struct kc_store_limits limits)
{
    /* The log lies beside the store, so it must be small in comparison. */
    int pages = (int)KC_MIN(KC_MAX(limits.max_size / 16 / PAGE_BYTES, 8U), 1000U);
    char script[128];
    snprintf(script, sizeof(script),
             "PRAGMA wal_autocheckpoint = %d; PRAGMA journal_size_limit = %d", pages,
             pages * PAGE_BYTES);
    db->limits = limits;
    run_script(db, script);
}

void kc_db_reset(struct kc_db *db)
{
    KC_MAP_EACH (query, &db->statements, sqlite3_stmt)
        sqlite3_reset(query);
    if (db->handle && !sqlite3_get_autocommit(db->handle))
        sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL);
    replace_stand_ins(db);

    bool unwritable = db->failure == SQLITE_CANTOPEN || db->failure == SQLITE_READONLY;
    if (is_damage(db->failure) || (db->failure == SQLITE_FULL && !db->in_place) ||
        (unwritable && kc_now_ms() - db->opened_ms > REOPEN_INTERVAL_MS))
        reopen(db);
    db->failure = 0;
}

bool kc_db_retry_in_place(struct kc_db *db)
{
    if (db->failure != SQLITE_FULL || db->in_place)
        return false;
    kc_db_reset(db);
    if (!db->in_place)
        db->failure = SQLITE_CANTOPEN;
    return db->in_place;
}

static bool is_open_for_writing(const struct kc_db *db)
{
    return db->handle && sqlite3_db_readonly(db->handle, "main") == 0;
}

static bool has_lost_log(struct kc_db *db)
{
    return !db->in_place && is_open_for_writing(db) &&
           (access(file_name(db, "", "-wal").text, F_OK) < 0 ||
            access(file_name(db, "", "-shm").text, F_OK) < 0) &&
           errno == ENOENT;
}

/* Without waiting for a write to fail, so that a node that only has hits stops reporting trouble.
 */
static void reopen_if_writable(struct kc_db *db)
{
    if (is_open_for_writing(db) || kc_now_ms() - db->opened_ms <= REOPEN_INTERVAL_MS)
        return;
    if (eaccess(db->path.data, W_OK) == 0 ? kc_db_disk_space(db).free < LOG_ROOM_BYTES
                                          : errno != ENOENT)
        return;
    reopen(db);
    if (is_open_for_writing(db))
        db->trouble[0] = '\0';
}

void kc_db_restore(struct kc_db *db)
{
    reopen_if_writable(db);
    if (!db->handle)
        return;
    int moved = false;
    sqlite3_file_control(db->handle, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    if (moved) {
        kc_log(LOG_WARNING, "the store %s was deleted; starting an empty one", db->path.data);
        db->emptied = true;
        disconnect(db);
        if (holds_folder(db)) { /* a file that has taken its place must not get its log */
            unlink(file_name(db, "", "-wal").text);
            unlink(file_name(db, "", "-shm").text);
        }
        reopen(db);
    } else if (has_lost_log(db)) {
        /* Closing moves what the deleted log holds into the file. */
        kc_log(LOG_WARNING, "the log of the store %s was deleted; making it again", db->path.data);
        reopen(db);
    } else if (db->in_place && kc_db_disk_space(db).free >= LOG_ROOM_BYTES) {
        db->trouble[0] = '\0';
        /* Not at once, since under a quota the log would fail the very job that is tried again. */
        if (kc_now_ms() - db->opened_ms > REOPEN_INTERVAL_MS)
            reopen(db);
    }
}

struct kc_disk_space kc_db_disk_space(const struct kc_db *db)
{
    struct statvfs disk;
    if (statvfs(kc_buffer_text(&db->path), &disk) < 0 || disk.f_blocks == 0)
        return (struct kc_disk_space){.room = UINT64_MAX};
    struct kc_disk_space space = {.free = disk.f_bavail * disk.f_frsize,
                                  .min_free = db->limits.min_free};
    if (space.min_free == KC_MIN_FREE_AUTO)
        space.min_free =
            KC_MIN(AUTO_MIN_FREE_BYTES, (uint64_t)(disk.f_blocks * disk.f_frsize / 10));

    space.room = space.free;
    struct stat file;
    for (size_t i = 0; i < KC_COUNT(suffixes); i++)
        if (stat(file_name(db, "", suffixes[i]).text, &file) == 0)
            space.room += (uint64_t)file.st_size;
    space.room -= KC_MIN(space.room, space.min_free);
    return space;
}
