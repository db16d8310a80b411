/*
 * The SQLite file: opening it, running statements, and recovering from damage. Used by one thread.
 *
 * A failure sticks: every later statement does nothing until kc_db_reset(), so a run of statements
 * needs no checks between them.
 */
#pragma once

#include <sqlite3.h>

#include "common/base/buffer.h"
#include "common/base/map.h"
#include "daemon/base/blob.h"
#include "daemon/base/digest.h"
#include "daemon/store/schema.h"
#include "daemon/users/user.h"

#define KC_STORE_FILE "store.db"

struct kc_store_limits {
    uint64_t max_size;
    uint64_t max_size_per_user; /* 0 for none */
    uint64_t min_free;          /* on the disk, or KC_MIN_FREE_AUTO */
};

/* An entry that has left the database. */
struct kc_dropped {
    struct kc_digest request;
    struct kc_digest seal;
};

struct kc_db {
    sqlite3 *handle; /* NULL while the file cannot be opened */
    struct kc_buffer path;
    struct kc_map statements;
    struct kc_store_limits limits;
    uint64_t opened_ms;
    bool has_stand_ins; /* for the schema's additions, which could not be written */
    bool in_place;      /* the disk was full, so changes go straight to the file, without a log */

    /* Whether the folder is there and this process's, after making it if need be. May be NULL. */
    bool (*claim_folder)(void *context);
    void *claim_context;

    int failure;       /* SQLite's code */
    char trouble[256]; /* the latest failure, until an entry is added or space is back */

    /* What has left the database during the present job, for the catalog. */
    struct kc_buffer dropped;
    bool emptied;
};

/* Fails only for a store of a later release, which is left as it is. Other trouble is survived. */
int kc_db_open(struct kc_db *db, const char *folder, struct kc_store_limits limits);

/* Fails as kc_db_open() would, without opening the store for writing or taking a lock. */
int kc_db_check_version(const char *folder);

void kc_db_close(struct kc_db *db);
void kc_db_set_limits(struct kc_db *db, struct kc_store_limits limits);

/* Ends a job: rolls back, sets a damaged file aside, or retries one that did not open. */
void kc_db_reset(struct kc_db *db);

/* If a lack of space failed the log, resets to go on without one, and says to try again. */
bool kc_db_retry_in_place(struct kc_db *db);

/* Before a job: makes deleted files again, and returns to normal writing once the disk allows. */
void kc_db_restore(struct kc_db *db);

/* Deletes what was set aside as damaged. */
void kc_db_delete_damaged(struct kc_db *db);

struct kc_disk_space {
    uint64_t free, min_free;
    uint64_t room; /* what the store's files may take in all, and leave `min_free` */
};

struct kc_disk_space kc_db_disk_space(const struct kc_db *db);

/* Records a failure, such as SQLITE_CORRUPT for damage that SQLite itself does not see. */
void kc_db_fail(struct kc_db *db, int code, const char *cause);

/*
 * Starts a statement, whose text must be a literal. Each letter of `types` binds one borrowed
 * argument: i for int64_t, t for a string, b for struct kc_span, d for struct kc_digest *.
 */
sqlite3_stmt *kc_db_query(struct kc_db *db, const char *sql, const char *types, ...);
bool kc_db_row(struct kc_db *db, sqlite3_stmt *query);

/* Runs a query to its end. Gives the first column of its first row, or 0. */
int64_t kc_db_finish(struct kc_db *db, sqlite3_stmt *query);
#define kc_db_run(db, ...) kc_db_finish(db, kc_db_query(db, __VA_ARGS__))

void kc_db_begin(struct kc_db *db);
void kc_db_commit(struct kc_db *db);

struct kc_span kc_db_span(sqlite3_stmt *query, int column);
const char *kc_db_text(sqlite3_stmt *query, int column);
struct kc_digest kc_db_digest(sqlite3_stmt *query, int column); /* zeroed if it is none */
