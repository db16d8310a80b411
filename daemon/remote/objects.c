#include "daemon/remote/objects.h"

#include "common/base/error.h"
#include "common/base/units.h"
#include "common/wire/wire.h"
#include "daemon/base/log.h"

/* A server answers nobody else while it copies a value, so none is large. */
#define PIECE_BYTES ((size_t)4 << 20)

enum kind {
    INDEX = 's',
    HEADER = 'c',
    PIECE = 'p'
};

int kc_entry_header_parse(struct kc_entry_header *out, struct kc_span fields)
{
    struct kc_entry_header header = {.packed_trace = kc_get(fields, KC_TAG_PACKED_TRACE),
                                     .packed_size = kc_get_number(fields, KC_TAG_PACKED_SIZE)};
    struct kc_span digest = kc_get(fields, KC_TAG_PACKED_DIGEST);
    if (kc_label_get(&header.label, fields) < 0 || !header.packed_trace.data ||
        digest.size != sizeof(header.packed_digest) || header.packed_size > KC_MAX_MESSAGE_BYTES)
        return kc_fail(KC_EPROTOCOL, "its header is malformed");
    memcpy(&header.packed_digest, digest.data, digest.size);
    *out = header;
    return 0;
}

struct kc_digest kc_index_name(const struct kc_keys *keys, const struct kc_digest *request,
                               int64_t owner)
{
    return kc_keys_name(keys, INDEX, request, owner);
}

struct kc_digest kc_header_name(const struct kc_keys *keys, const struct kc_record *record)
{
    struct kc_digest seal = kc_record_seal(record);
    return kc_keys_name(keys, HEADER, &seal, 0);
}

static const struct kc_keys *keys_of(const struct kc_session *session)
{
    return session->uses_second_key ? &session->endpoint->second_keys : &session->endpoint->keys;
}

/* The result points to `*index`. */
static struct kc_location header_location(const struct kc_session *session,
                                          const struct kc_record *record, struct kc_digest *index)
{
    *index = kc_index_name(keys_of(session), &record->request, record->owner);
    return (struct kc_location){index, kc_header_name(keys_of(session), record)};
}

/* No two entries share a piece, so the tier does not show who has built the same. */
static struct kc_location piece_location(const struct kc_session *session,
                                         const struct kc_entry_header *header, size_t offset)
{
    struct kc_digest seal = kc_record_seal(&header->label.record);
    struct kc_digest whole = kc_digest_join(&seal, &header->packed_digest);
    return (struct kc_location){NULL,
                                kc_keys_name(keys_of(session), PIECE, &whole, (int64_t)offset)};
}

/* Passes a backend's result on, unless nobody waits for the work any more. */
static int answered(struct kc_session *session, int rc)
{
    kc_session_mark_alive(session);
    return rc == 0 && session->abandoned ? kc_fail(KC_ECANCELED, "it took too long") : rc;
}

static bool is_unnamed(struct kc_location location)
{
    return kc_digest_equal(&location.name, &(struct kc_digest){0});
}

static int put_encrypted(struct kc_session *session, struct kc_location location,
                         struct kc_span plain)
{
    KC_CLEANUP(kc_blob_unrefp)
    struct kc_blob *encrypted = kc_encrypt(keys_of(session), &location.name, plain);
    if (!encrypted || is_unnamed(location))
        return kc_fail_memory();
    return answered(session, session->backend->put(session, location, kc_blob_span(encrypted)));
}

/* Gives `rc` back. If it says that the entry is damaged or incomplete, the header is removed. */
static int drop_if_unusable(struct kc_session *session, struct kc_location header, int rc)
{
    if (rc == KC_EPROTOCOL)
        kc_log(LOG_WARNING, "dropped the entry %.16s of the cluster tier: %s",
               kc_digest_hex(&header.name).text, kc_error_message());
    if (rc != KC_EPROTOCOL && rc != KC_ENOENT)
        return rc;
    session->backend->drop(session, header);
    return kc_fail(KC_ENOENT, "the cluster tier does not have it");
}

static int read_header(struct kc_session *session, struct kc_location location,
                       struct kc_blob **fields, struct kc_entry_header *header)
{
    KC_BUFFER(encrypted);
    int rc = answered(session, session->backend->get(session, location, &encrypted));
    if (rc < 0)
        return rc;
    KC_CLEANUP(kc_blob_unrefp)
    struct kc_blob *plain =
        kc_blob_new(encrypted.size - KC_MIN(encrypted.size, KC_CIPHER_OVERHEAD_BYTES));
    if (!plain)
        return kc_fail_memory();
    rc = kc_decrypt(keys_of(session), &location.name, kc_buffer_span(&encrypted), plain->data);
    if (rc == 0)
        rc = kc_entry_header_parse(header, kc_blob_span(plain));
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

int kc_objects_find(struct kc_session *session, const struct kc_digest *request, int64_t owner,
                    struct kc_buffer *seen, kc_header_fn *visit, void *context)
{
    struct kc_digest index = kc_index_name(keys_of(session), request, owner);
    KC_BUFFER(listing);
    int rc = answered(session, session->backend->list(session, &index, &listing));
    const struct kc_listed *headers = (const struct kc_listed *)listing.data;
    for (size_t i = 0; rc == 0 && i < listing.size / sizeof(*headers); i++) {
        struct kc_location location = {&index, headers[i].name};
        if (is_among(seen, &location.name))
            continue;
        kc_buffer_append(seen, KC_SPAN_OF(location.name));

        /* An index is not authenticated, so a sound header may have been put in the wrong one. */
        KC_CLEANUP(kc_blob_unrefp) struct kc_blob *fields = NULL;
        struct kc_entry_header header;
        rc = drop_if_unusable(session, location, read_header(session, location, &fields, &header));
        if (rc == 0 && kc_digest_equal(&header.label.record.request, request) &&
            header.label.record.owner == owner &&
            !visit(context, KC_TAKE(fields), headers[i].used_ms))
            break;
        if (rc == KC_ENOENT)
            rc = 0;
    }
    return rc < 0 ? rc : kc_buffer_check(seen);
}

static int read_pieces(struct kc_session *session, const struct kc_entry_header *header,
                       struct kc_blob *out)
{
    int rc = 0;
    KC_BUFFER(encrypted);
    for (size_t offset = 0; rc == 0 && offset < out->size; offset += PIECE_BYTES) {
        struct kc_location location = piece_location(session, header, offset);
        if (is_unnamed(location))
            return kc_fail_memory();
        kc_buffer_truncate(&encrypted, 0);
        rc = answered(session, session->backend->get(session, location, &encrypted));
        if (rc == 0 &&
            encrypted.size != KC_MIN(PIECE_BYTES, out->size - offset) + KC_CIPHER_OVERHEAD_BYTES)
            rc = kc_fail(KC_EPROTOCOL, "it was altered or damaged");
        if (rc == 0)
            rc = kc_decrypt(keys_of(session), &location.name, kc_buffer_span(&encrypted),
                            out->data + offset);
    }
    return rc;
}

static int keep_all(struct kc_session *session, const struct kc_entry_header *header,
                    struct kc_location location, uint64_t pin_ms)
{
    const struct kc_backend *backend = session->backend;
    int rc = answered(session, backend->keep(session, location, pin_ms));
    for (size_t offset = 0; rc == 0 && offset < header->packed_size; offset += PIECE_BYTES)
        rc = answered(session,
                      backend->keep(session, piece_location(session, header, offset), pin_ms));
    return rc;
}

int kc_objects_fetch(struct kc_session *session, const struct kc_entry_header *header,
                     uint64_t used_ms, struct kc_blob **packed, struct kc_blob **artifact)
{
    struct kc_digest index;
    struct kc_location location = header_location(session, &header->label.record, &index);
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *bytes = kc_blob_new(header->packed_size);
    int rc = bytes ? read_pieces(session, header, bytes) : kc_fail_memory();
    if (rc < 0)
        return drop_if_unusable(session, location, rc);
    if (kc_session_is_use_due(session, used_ms, kc_wall_ms()))
        keep_all(session, header, location, 0);

    kc_session_suspend_timeout(session);
    rc = kc_unpack_checked(artifact, kc_blob_span(bytes), &header->label.record.artifact);
    if (rc < 0)
        return drop_if_unusable(session, location, rc);
    *packed = KC_TAKE(bytes);
    return 0;
}

static int put_entry(struct kc_session *session, const struct kc_packed_entry *packed)
{
    /* One that can never fit must not evict all others first. */
    if (kc_packed_entry_bytes(packed) > session->endpoint->max_size / 2)
        return kc_fail(KC_ELIMIT, "an entry of %s is more than half of cluster.max_size",
                       kc_format_bytes(kc_packed_entry_bytes(packed)).text);

    kc_session_suspend_timeout(session);
    struct kc_span artifact = kc_blob_span(packed->artifact);
    struct kc_entry_header header = {.label = packed->label,
                                     .packed_digest = kc_digest_of(artifact)};
    KC_BUFFER(fields);
    kc_label_put(&fields, &header.label);
    kc_put(&fields, KC_TAG_PACKED_DIGEST, KC_SPAN_OF(header.packed_digest));
    kc_put_number(&fields, KC_TAG_PACKED_SIZE, artifact.size);
    kc_put(&fields, KC_TAG_PACKED_TRACE, kc_blob_span(packed->trace));
    int rc = answered(session, kc_buffer_check(&fields));
    if (rc == 0 && fields.size + KC_CIPHER_OVERHEAD_BYTES > KC_MAX_OBJECT_BYTES)
        return kc_fail(KC_ELIMIT, "a trace is past the limit of %zu MiB",
                       KC_MAX_OBJECT_BYTES >> 20);

    /* The header goes last, so that whoever finds it finds all. */
    for (size_t offset = 0; rc == 0 && offset < artifact.size; offset += PIECE_BYTES)
        rc = put_encrypted(
            session, piece_location(session, &header, offset),
            KC_SPAN(artifact.data + offset, KC_MIN(PIECE_BYTES, artifact.size - offset)));
    struct kc_digest index;
    return rc < 0 ? rc
                  : put_encrypted(session, header_location(session, &header.label.record, &index),
                                  kc_buffer_span(&fields));
}

/* The others are listed first, so two nodes that do this at once never drop both new values. */
static int replace_value(struct kc_session *session, const struct kc_packed_entry *packed)
{
    struct kc_digest index;
    struct kc_location own = header_location(session, &packed->label.record, &index);
    KC_BUFFER(listing);
    int rc = answered(session, session->backend->list(session, &index, &listing));
    if (rc == 0)
        rc = put_entry(session, packed);
    const struct kc_listed *others = (const struct kc_listed *)listing.data;
    for (size_t i = 0; rc == 0 && i < listing.size / sizeof(*others); i++)
        if (!kc_digest_equal(&others[i].name, &own.name))
            rc = answered(session, session->backend->drop(
                                       session, (struct kc_location){&index, others[i].name}));
    return rc;
}

int kc_objects_publish(struct kc_session *session, const struct kc_packed_entry *packed)
{
    return kc_kind_is_value(packed->label.record.kind) ? replace_value(session, packed)
                                                       : put_entry(session, packed);
}

static int read_all(struct kc_session *session, const struct kc_entry_header *header,
                    const struct kc_digest *index)
{
    KC_BUFFER(listing);
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *bytes = kc_blob_new(header->packed_size);
    int rc = bytes ? read_pieces(session, header, bytes) : kc_fail_memory();
    return rc < 0 ? rc : answered(session, session->backend->list(session, index, &listing));
}

static int keep_entry(struct kc_session *session, const struct kc_record *record, uint64_t pin_ms,
                      bool reads_all)
{
    struct kc_digest index;
    struct kc_location location = header_location(session, record, &index);
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *fields = NULL;
    struct kc_entry_header header;
    int rc = read_header(session, location, &fields, &header);
    if (rc == KC_ENOENT) /* not dropped, since another node may be sending it */
        return kc_fail(rc, "the cluster tier does not have it");
    if (rc == 0 && reads_all)
        rc = read_all(session, &header, &index);
    if (rc == 0)
        rc = keep_all(session, &header, location, pin_ms);
    return drop_if_unusable(session, location, rc);
}

int kc_objects_keep(struct kc_session *session, const struct kc_record *record, uint64_t pin_ms)
{
    return keep_entry(session, record, pin_ms, false);
}

int kc_objects_verify(struct kc_session *session, const struct kc_record *record, uint64_t pin_ms)
{
    return keep_entry(session, record, pin_ms, true);
}

int kc_objects_unpin(struct kc_session *session, const struct kc_record *record)
{
    struct kc_digest index;
    struct kc_location location = header_location(session, record, &index);
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *fields = NULL;
    struct kc_entry_header header;
    int rc = read_header(session, location, &fields, &header);
    if (rc != 0)
        return rc == KC_ENOENT ? rc : drop_if_unusable(session, location, rc);
    rc = answered(session, session->backend->unpin(session, location));
    for (size_t offset = 0; rc == 0 && offset < header.packed_size; offset += PIECE_BYTES)
        rc = answered(session,
                      session->backend->unpin(session, piece_location(session, &header, offset)));
    return rc;
}

int kc_objects_remove(struct kc_session *session, const struct kc_record *record)
{
    struct kc_digest index;
    struct kc_location location = header_location(session, record, &index);
    int rc = kc_objects_unpin(session, record);
    return rc < 0 ? rc : answered(session, session->backend->drop(session, location));
}
