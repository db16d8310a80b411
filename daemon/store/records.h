/* Entries in the database: writing them, and reading them back checked. */
#pragma once

#include <sys/types.h>

#include "common/wire/kinds.h"
#include "common/wire/protocol.h"
#include "daemon/store/database.h"

/*
 * A lookup may have to try each version of its request. So of those that a user holds unpinned,
 * only the most recently used stay: the first number of them, and up to the second if they are not
 * idle.
 */
#define KC_KEPT_VERSIONS 32
#define KC_MAX_VERSIONS 1024
#define KC_IDLE_VERSION_MS (24 * KC_HOUR_MS)

#define KC_TOOLCHAIN_LABEL_BYTES 40

struct kc_record {
    struct kc_digest request;
    struct kc_digest trace;
    struct kc_digest artifact;
    int64_t owner;     /* a uid, or KC_EVERYONE */
    int64_t publisher; /* the uid that handed the artifact in, or a KC_PUBLISHER_* */
    uint64_t cost_ms;
    char toolchain[KC_TOOLCHAIN_LABEL_BYTES];
    enum kc_kind kind;
};

/* Whether it was published for everyone, by a user who is not among these trusted publishers. */
bool kc_record_is_revoked(const struct kc_record *record, const struct kc_uids *trusted);

/* Whether the user may be served it. What is revoked serves its publisher alone. */
bool kc_record_serves(const struct kc_record *record, uid_t uid, const struct kc_uids *trusted);

/* A checksum of the record's digests and owner, which shows damage to any of them. */
struct kc_digest kc_record_seal(const struct kc_record *record);

/* The name that users see. */
struct kc_digest kc_record_key(const struct kc_record *record);

struct kc_hold {
    uid_t uid;
    uint64_t used_ms;
    uint64_t hits; /* not yet in the database */
    bool unsaved;
};

struct kc_new_record {
    struct kc_record record;
    struct kc_hold hold;
    const char *name;
    const char *arch;
    struct kc_span packed_trace;
    struct kc_span packed_artifact;
};

/* Adds an entry, in place of one with the same request, trace and owner. Gives its id. */
int64_t kc_db_add(struct kc_db *db, const struct kc_new_record *added);

/* The same, within the caller's transaction. */
int64_t kc_db_insert(struct kc_db *db, const struct kc_new_record *added);

/* False if the row is gone, or was damaged and has been dropped. */
bool kc_db_read_record(struct kc_db *db, int64_t id, struct kc_record *out);

/* Records a use, making the user a holder. Call it within a transaction. */
void kc_db_hold(struct kc_db *db, const struct kc_record *record, const struct kc_hold *hold);

/* The trace is borrowed; `holds` is an array of struct kc_hold. */
typedef void kc_record_fn(void *context, const struct kc_record *record, struct kc_blob *trace,
                          struct kc_span holds);

/* Visits the sound entries of a request, the oldest first, and drops the damaged ones. */
void kc_db_load(struct kc_db *db, const struct kc_digest *request, kc_record_fn *visit,
                void *context);

/* The compressed bytes of a trace or an artifact, not yet checked. NULL if there are none. */
struct kc_blob *kc_db_read_blob(struct kc_db *db, const struct kc_digest *digest);

/* As kc_unpack(), and the bytes must have this digest. */
int kc_unpack_checked(struct kc_blob **out, struct kc_span packed, const struct kc_digest *digest);

/* Drops a damaged trace or artifact, with every entry that uses it. */
void kc_db_drop_blob(struct kc_db *db, const struct kc_digest *digest);

/* Checks all of one entry, and drops it if it is damaged. False also if the store fails. */
bool kc_db_verify(struct kc_db *db, int64_t id);

/* Batches of the memo. Those of another boot, and the oldest past a size, are dropped. */
void kc_db_add_memo(struct kc_db *db, const char *boot, struct kc_span batch);
void kc_db_load_memos(struct kc_db *db, const char *boot,
                      void (*visit)(void *context, struct kc_span batch), void *context);
