/*
 * Entries in a backend. Each is a card, with its label and trace, on the shelf of its request and
 * owner, and an artifact in pieces that are fetched only once the trace has matched. Every call
 * blocks. What is found damaged or incomplete is removed, so that the next build replaces it.
 */
#pragma once

#include "daemon/remote/backend.h"
#include "daemon/store/packed_entry.h"

struct kc_card {
    struct kc_label label;
    struct kc_span packed_trace;
    struct kc_digest packed_digest; /* of the packed artifact, which names its pieces */
    uint64_t packed_size;
};

/* The result borrows from `fields`. */
int kc_card_parse(struct kc_card *out, struct kc_span fields);

struct kc_digest kc_shelf_name(const struct kc_keys *keys, const struct kc_digest *request,
                               int64_t owner);
struct kc_digest kc_card_name(const struct kc_keys *keys, const struct kc_record *record);

/* Takes a card's fields over. It returns whether more are wanted. */
typedef bool kc_card_fn(void *context, struct kc_blob *fields, uint64_t used_ms);

/*
 * Visits the cards of a request and an owner, the most recently used first, except those
 * in `seen`. That is an array of card names, which grows by those that were read.
 */
int kc_depot_find(struct kc_session *session, const struct kc_digest *request, int64_t owner,
                  struct kc_buffer *seen, kc_card_fn *visit, void *context);

/* Gives the artifact, checked, and also as it was packed. `used_ms` came with the card. */
int kc_depot_fetch(struct kc_session *session, const struct kc_card *card, uint64_t used_ms,
                   struct kc_blob **packed, struct kc_blob **artifact);

int kc_depot_publish(struct kc_session *session, const struct kc_parcel *parcel);

/* Counts the entry as used `pin_ms` from now. KC_ENOENT unless all of it is there. */
int kc_depot_keep(struct kc_session *session, const struct kc_record *record, uint64_t pin_ms);
