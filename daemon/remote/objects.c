#include "daemon/remote/objects.h"

#include "common/base/error.h"
#include "common/base/units.h"
#include "common/wire/wire.h"
#include "daemon/base/log.h"

/* A server answers nobody else while it copies a value, so none is large. */
#define PIECE_BYTES ((size_t)4 << 20)

enum kind {
    SHELF = 's',
    CARD = 'c',
    PIECE = 'p'
};

int kc_card_parse(struct kc_card *out, struct kc_span fields)
{
    struct kc_card card = {.packed_trace = kc_get(fields, KC_TAG_PACKED_TRACE),
                           .packed_size = kc_get_number(fields, KC_TAG_PACKED_SIZE)};
    struct kc_span digest = kc_get(fields, KC_TAG_PACKED_DIGEST);
    if (kc_label_get(&card.label, fields) < 0 || !card.packed_trace.data ||
        digest.size != sizeof(card.packed_digest) || card.packed_size > KC_MAX_MESSAGE_BYTES)
        return kc_fail(KC_EPROTOCOL, "its card is malformed");
    memcpy(&card.packed_digest, digest.data, digest.size);
    *out = card;
    return 0;
}

struct kc_digest kc_shelf_name(const struct kc_keys *keys, const struct kc_digest *request,
                               int64_t owner)
{
    return kc_keys_name(keys, SHELF, request, owner);
}

struct kc_digest kc_card_name(const struct kc_keys *keys, const struct kc_record *record)
{
    struct kc_digest seal = kc_record_seal(record);
    return kc_keys_name(keys, CARD, &seal, 0);
}

/* The shelf is the caller's to keep. */
static struct kc_place card_place(const struct kc_session *session, const struct kc_record *record,
                                  struct kc_digest *shelf)
{
    *shelf = kc_shelf_name(&session->site->keys, &record->request, record->owner);
    return (struct kc_place){shelf, kc_card_name(&session->site->keys, record)};
}

/* No two entries share a piece, so the tier does not show who has built the same. */
static struct kc_place piece_place(const struct kc_session *session, const struct kc_card *card,
                                   size_t offset)
{
    struct kc_digest seal = kc_record_seal(&card->label.record);
    struct kc_digest whole = kc_digest_join(&seal, &card->packed_digest);
    return (struct kc_place){NULL,
                             kc_keys_name(&session->site->keys, PIECE, &whole, (int64_t)offset)};
}

/* Passes a backend's result on, unless nobody waits for the work any more. */
static int answered(struct kc_session *session, int rc)
{
    kc_session_beat(session);
    return rc == 0 && session->abandoned ? kc_fail(KC_ECANCELED, "it took too long") : rc;
}

static int put_sealed(struct kc_session *session, struct kc_place place, struct kc_span plain)
{
    KC_CLEANUP(kc_blob_unrefp)
    struct kc_blob *sealed = kc_seal(&session->site->keys, &place.name, plain);
    if (!sealed)
        return kc_fail_memory();
    return answered(session, kc_backend_of(session)->put(session, place, kc_blob_span(sealed)));
}

/* Gives `rc` back. If it says that the entry is of no use, the card goes. */
static int drop_if_spoilt(struct kc_session *session, struct kc_place card, int rc)
{
    if (rc == KC_EPROTOCOL)
        kc_log(LOG_WARNING, "dropped the entry %.16s of the cluster tier: %s",
               kc_digest_hex(&card.name).text, kc_error_message());
    if (rc != KC_EPROTOCOL && rc != KC_ENOENT)
        return rc;
    kc_backend_of(session)->drop(session, card);
    return kc_fail(KC_ENOENT, "the cluster tier does not have it");
}

static int read_card(struct kc_session *session, struct kc_place place, struct kc_blob **fields,
                     struct kc_card *card)
{
    KC_BUFFER(sealed);
    int rc = answered(session, kc_backend_of(session)->get(session, place, &sealed));
    if (rc < 0)
        return rc;
    KC_CLEANUP(kc_blob_unrefp)
    struct kc_blob *plain = kc_blob_new(sealed.size - KC_MIN(sealed.size, KC_SEAL_BYTES));
    if (!plain)
        return kc_fail_memory();
    rc = kc_unseal(&session->site->keys, &place.name, kc_buffer_span(&sealed), plain->data);
    if (rc == 0)
        rc = kc_card_parse(card, kc_blob_span(plain));
    if (rc == 0)
        *fields = KC_TAKE(plain);
    return rc;
}

static bool is_among(const struct kc_buffer *names, const struct kc_digest *name)
{
    for (size_t i = 0; i < names->size / sizeof(*name); i++)
        if (kc_digest_equal((const struct kc_digest *)names->data + i, name))
            return true;
    return false;
}

int kc_depot_find(struct kc_session *session, const struct kc_digest *request, int64_t owner,
                  struct kc_buffer *seen, kc_card_fn *visit, void *context)
{
    struct kc_digest shelf = kc_shelf_name(&session->site->keys, request, owner);
    KC_BUFFER(listing);
    int rc = answered(session, kc_backend_of(session)->list(session, &shelf, &listing));
    const struct kc_listed *cards = (const struct kc_listed *)listing.data;
    for (size_t i = 0; rc == 0 && i < listing.size / sizeof(*cards); i++) {
        struct kc_place place = {&shelf, cards[i].name};
        if (is_among(seen, &place.name))
            continue;
        kc_buffer_append(seen, KC_SPAN_OF(place.name));

        /* A shelf is not sealed, so a card that is sound may yet have been put on the wrong one. */
        KC_CLEANUP(kc_blob_unrefp) struct kc_blob *fields = NULL;
        struct kc_card card;
        rc = drop_if_spoilt(session, place, read_card(session, place, &fields, &card));
        if (rc == 0 && kc_digest_equal(&card.label.record.request, request) &&
            card.label.record.owner == owner && !visit(context, KC_TAKE(fields), cards[i].used_ms))
            break;
        if (rc == KC_ENOENT)
            rc = 0;
    }
    return rc < 0 ? rc : kc_buffer_check(seen);
}

static int read_pieces(struct kc_session *session, const struct kc_card *card, struct kc_blob *out)
{
    int rc = 0;
    KC_BUFFER(sealed);
    for (size_t offset = 0; rc == 0 && offset < out->size; offset += PIECE_BYTES) {
        struct kc_place place = piece_place(session, card, offset);
        kc_buffer_truncate(&sealed, 0);
        rc = answered(session, kc_backend_of(session)->get(session, place, &sealed));
        if (rc == 0 && sealed.size != KC_MIN(PIECE_BYTES, out->size - offset) + KC_SEAL_BYTES)
            rc = kc_fail(KC_EPROTOCOL, "it was altered or damaged");
        if (rc == 0)
            rc = kc_unseal(&session->site->keys, &place.name, kc_buffer_span(&sealed),
                           out->data + offset);
    }
    return rc;
}

static int keep_all(struct kc_session *session, const struct kc_card *card, struct kc_place place,
                    uint64_t pin_ms)
{
    const struct kc_backend *backend = kc_backend_of(session);
    int rc = answered(session, backend->keep(session, place, pin_ms));
    for (size_t offset = 0; rc == 0 && offset < card->packed_size; offset += PIECE_BYTES)
        rc = answered(session, backend->keep(session, piece_place(session, card, offset), pin_ms));
    return rc;
}

int kc_depot_fetch(struct kc_session *session, const struct kc_card *card, uint64_t used_ms,
                   struct kc_blob **packed, struct kc_blob **artifact)
{
    struct kc_digest shelf;
    struct kc_place place = card_place(session, &card->label.record, &shelf);
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *bytes = kc_blob_new(card->packed_size);
    int rc = bytes ? read_pieces(session, card, bytes) : kc_fail_memory();
    if (rc < 0)
        return drop_if_spoilt(session, place, rc);
    if (used_ms + KC_MIN(KC_USE_RESOLUTION_MS, session->site->retention_ms / 2) < kc_wall_ms())
        keep_all(session, card, place, 0);

    kc_session_rest(session);
    struct kc_blob *unpacked = kc_unpack_checked(bytes, &card->label.record.artifact);
    if (!unpacked)
        return drop_if_spoilt(session, place, kc_fail(KC_EPROTOCOL, "its digest is wrong"));
    *packed = KC_TAKE(bytes);
    *artifact = unpacked;
    return 0;
}

int kc_depot_publish(struct kc_session *session, const struct kc_parcel *parcel)
{
    /* One that can never fit must not empty the tier on its way through. */
    if (kc_parcel_bytes(parcel) > session->site->max_size / 2)
        return kc_fail(KC_ELIMIT, "an entry of %s is more than half of cluster.max_size",
                       kc_format_bytes(kc_parcel_bytes(parcel)).text);

    kc_session_rest(session);
    struct kc_span packed = kc_blob_span(parcel->packed_artifact);
    struct kc_card card = {.label = parcel->label, .packed_digest = kc_digest_of(packed)};
    KC_BUFFER(fields);
    kc_label_put(&fields, &card.label);
    kc_put(&fields, KC_TAG_PACKED_DIGEST, KC_SPAN_OF(card.packed_digest));
    kc_put_number(&fields, KC_TAG_PACKED_SIZE, packed.size);
    kc_put(&fields, KC_TAG_PACKED_TRACE, kc_blob_span(parcel->packed_trace));
    int rc = answered(session, kc_buffer_check(&fields));
    if (rc == 0 && fields.size + KC_SEAL_BYTES > KC_MAX_OBJECT_BYTES)
        return kc_fail(KC_ELIMIT, "a trace is past the limit of %zu MiB",
                       KC_MAX_OBJECT_BYTES >> 20);

    /* The card goes last, so that whoever finds it finds all. */
    for (size_t offset = 0; rc == 0 && offset < packed.size; offset += PIECE_BYTES)
        rc = put_sealed(session, piece_place(session, &card, offset),
                        KC_SPAN(packed.data + offset, KC_MIN(PIECE_BYTES, packed.size - offset)));
    struct kc_digest shelf;
    return rc < 0 ? rc
                  : put_sealed(session, card_place(session, &card.label.record, &shelf),
                               kc_buffer_span(&fields));
}

int kc_depot_keep(struct kc_session *session, const struct kc_record *record, uint64_t pin_ms)
{
    struct kc_digest shelf;
    struct kc_place place = card_place(session, record, &shelf);
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *fields = NULL;
    struct kc_card card;
    int rc = read_card(session, place, &fields, &card);
    if (rc == KC_ENOENT) /* and it must not be dropped, as it may be on its way there */
        return kc_fail(rc, "the cluster tier does not have it");
    if (rc == 0)
        rc = keep_all(session, &card, place, pin_ms);
    return drop_if_spoilt(session, place, rc);
}
