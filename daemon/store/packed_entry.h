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

struct kc_parcel {
    struct kc_label label;
    struct kc_blob *packed_trace;
    struct kc_blob *packed_artifact;
};

struct kc_parcel kc_parcel_ref(const struct kc_parcel *parcel);
void kc_parcel_deinit(struct kc_parcel *parcel);

static inline uint64_t kc_parcel_bytes(const struct kc_parcel *parcel)
{
    return kc_blob_span(parcel->packed_trace).size + kc_blob_span(parcel->packed_artifact).size;
}

/* Whether both blobs have the digests on the label. It unpacks them, so it is not for the loop. */
bool kc_parcel_is_sound(const struct kc_parcel *parcel);

/* A label as fields. Reading skips fields that it does not know. */
void kc_label_put(struct kc_buffer *fields, const struct kc_label *label);
int kc_label_get(struct kc_label *out, struct kc_span fields);

/* The id of the entry with this key that the user holds, or 0. */
int64_t kc_db_find_held(struct kc_db *db, uid_t uid, const struct kc_digest *key);

/* These are false if the entry is gone. A parcel's blobs are not yet checked. */
bool kc_db_read_label(struct kc_db *db, int64_t id, uid_t holder, struct kc_label *out);
bool kc_db_read_parcel(struct kc_db *db, const struct kc_label *label, struct kc_parcel *out);

/* The parcel, as just used by its holder. It is borrowed. */
struct kc_new_record kc_parcel_as_record(const struct kc_parcel *parcel);
