/*
 * Entries in a backend. Each is a header, with its label and trace, in the index of its request and
 * owner, and an artifact in pieces that are fetched only once the trace has matched. Every call
 * blocks. What is found damaged or incomplete is removed, so that the next build replaces it.
 */
#pragma once

#include "daemon/backends/backend.h"
#include "daemon/store/packed_entry.h"

struct kc_entry_header {
    struct kc_label label;
    struct kc_span packed_trace;
    struct kc_digest packed_digest; /* of the packed artifact, which names its pieces */
    uint64_t packed_size;
};

/* The result borrows from `fields`. */
int kc_entry_header_parse(struct kc_entry_header *out, struct kc_span fields);

struct kc_digest kc_index_name(const struct kc_keys *keys, const struct kc_digest *request,
                               int64_t owner);
struct kc_digest kc_header_name(const struct kc_keys *keys, const struct kc_record *record);

/* Takes a header's fields over. It returns whether more are wanted. */
typedef bool kc_header_fn(void *context, struct kc_blob *fields, uint64_t used_ms);

/*
 * Visits the headers of a request and an owner, the most recently used first, except those
 * in `seen`. That is an array of header names, which grows by those that were read.
 */
int kc_objects_find(struct kc_session *session, const struct kc_digest *request, int64_t owner,
                    struct kc_buffer *seen, kc_header_fn *visit, void *context);

/* Gives the artifact, checked, and also as it was packed. `used_ms` came with the header. */
int kc_objects_fetch(struct kc_session *session, const struct kc_entry_header *header,
                     uint64_t used_ms, struct kc_blob **packed, struct kc_blob **artifact);

/* A value takes the place of the others in its index. */
int kc_objects_publish(struct kc_session *session, const struct kc_packed_entry *packed);

/* As kc_objects_keep(), and reads all of the entry, so KC_ENOENT also if any of it is damaged. */
int kc_objects_verify(struct kc_session *session, const struct kc_record *record, uint64_t pin_ms);

/* Counts the entry as used `pin_ms` from now. KC_ENOENT unless all of it is there. */
int kc_objects_keep(struct kc_session *session, const struct kc_record *record, uint64_t pin_ms);

/* Counts the entry as used now, if it is pinned. KC_ENOENT unless it is there. */
int kc_objects_unpin(struct kc_session *session, const struct kc_record *record);

/* Unpins the entry, and removes its header. Its pieces may be another's too, and are left to age.
 */
int kc_objects_remove(struct kc_session *session, const struct kc_record *record);
