/* An entry apart from any store, on its way to or from the cluster tier or a bundle. */
#pragma once

#include <limits.h>

#include "daemon/store/records.h"

struct kc_label {
    struct kc_record record;
    uid_t holder; /* a user who has proved the trace */
    char name[NAME_MAX + 1];
    char arch[16];
};

struct kc_packed_entry {
    struct kc_label label;
    struct kc_blob *trace;
    struct kc_blob *artifact;
    struct kc_blob *outline; /* for a bundle, and not compressed; or NULL */
};

struct kc_packed_entry kc_packed_entry_ref(const struct kc_packed_entry *packed);
void kc_packed_entry_deinit(struct kc_packed_entry *packed);

static inline uint64_t kc_packed_entry_bytes(const struct kc_packed_entry *packed)
{
    return kc_blob_span(packed->trace).size + kc_blob_span(packed->artifact).size;
}

/* Checks both blobs against their digests on the label. It unpacks them, so it is not for the loop.
 */
int kc_packed_entry_check(const struct kc_packed_entry *packed);

/* A label as fields. Reading skips fields that it does not know. */
void kc_label_put(struct kc_buffer *fields, const struct kc_label *label);
int kc_label_get(struct kc_label *out, struct kc_span fields);

/* The id of the entry with this key that the user holds and may be served, or 0. */
int64_t kc_db_find_held(struct kc_db *db, uid_t uid, const struct kc_digest *key,
                        const struct kc_uids *trusted);

/* These are false if the entry is gone. A packed entry's blobs are not yet checked. */
bool kc_db_read_label(struct kc_db *db, int64_t id, uid_t holder, struct kc_label *out);
bool kc_db_read_packed_entry(struct kc_db *db, const struct kc_label *label,
                             struct kc_packed_entry *out);

/* The packed entry, as just used by its holder. It is borrowed. */
struct kc_new_record kc_packed_entry_as_record(const struct kc_packed_entry *packed);
