#include "daemon/backends/s3.h"

#include <openssl/crypto.h>
#include <stdio.h>

#include "common/base/error.h"
#include "daemon/backends/s3_listing.h"
#include "daemon/backends/s3_sweep.h"

/* Coarser than KC_USE_RESOLUTION_MS, since a write costs money and a round trip of its own. */
#define USE_RESOLUTION_MS KC_HOUR_MS

#define CONFLICT 409
#define PRECONDITION_FAILED 412
#define NOT_IMPLEMENTED 501

static struct kc_s3_name name_of(const struct kc_digest *first, const char *separator,
                                 const char *second)
{
    struct kc_s3_name name;
    struct kc_hex hex = kc_digest_hex(first);
    snprintf(name.text, sizeof(name.text), "%.2s/%s%s%s", hex.text, hex.text, separator, second);
    return name;
}

static struct kc_s3_name object_name(struct kc_location location)
{
    return location.index ? name_of(location.index, "-", kc_digest_hex(&location.name).text)
                          : name_of(&location.name, "", "");
}

static int write_key(struct kc_session *session, struct kc_s3_name name, struct kc_span bytes)
{
    KC_HTTP_ANSWER(answer);
    return kc_s3_send(session, (struct kc_s3_request){"PUT", name.text, .body = bytes}, &answer);
}

static int read_key(struct kc_session *session, struct kc_s3_name name, struct kc_http_answer *out)
{
    return kc_s3_send(session, (struct kc_s3_request){"GET", .name = name.text}, out);
}

static int remove_key(struct kc_session *session, struct kc_s3_name name)
{
    KC_HTTP_ANSWER(answer);
    int rc = kc_s3_send(session, (struct kc_s3_request){"DELETE", .name = name.text}, &answer);
    return rc == KC_ENOENT ? 0 : rc;
}

static int put(struct kc_session *session, struct kc_location location, struct kc_span bytes)
{
    return write_key(session, object_name(location), bytes);
}

static int get(struct kc_session *session, struct kc_location location, struct kc_buffer *out)
{
    KC_HTTP_ANSWER(answer);
    int rc = read_key(session, object_name(location), &answer);
    if (rc < 0)
        return rc;
    kc_buffer_append(out, kc_buffer_span(&answer.body));
    return kc_buffer_check(out);
}

/* Its markers are left to the next sweep. */
static int drop(struct kc_session *session, struct kc_location location)
{
    return remove_key(session, object_name(location));
}

static int take_if_same(void *context, const struct kc_s3_object *object)
{
    struct kc_s3_object *sought = context;
    if (strcmp(object->name.text, sought->name.text) == 0)
        *sought = *object;
    return 0;
}

static int examine(struct kc_session *session, struct kc_location location,
                   struct kc_s3_object *out)
{
    struct kc_s3_name name = object_name(location);
    *out = (struct kc_s3_object){.name = name};
    int rc = kc_s3_walk(session, name.text, take_if_same, out);
    return rc < 0 || out->exists ? rc : kc_fail(KC_ENOENT, "the bucket does not have it");
}

/* After a refusal, as of credentials for reading alone, fetches do not each try again. */
static atomic_uint_least64_t no_uses_until_ms;

static uint64_t use_resolution_ms(const struct kc_session *session)
{
    return kc_now_ms() < no_uses_until_ms
               ? UINT64_MAX
               : KC_MIN(USE_RESOLUTION_MS, session->endpoint->retention_ms / 2);
}

static int mark_used(struct kc_session *session, const struct kc_s3_object *object)
{
    return write_key(session, kc_s3_use_name(&object->name), kc_span_text(""));
}

static int remove_pins(struct kc_session *session, const struct kc_s3_object *object)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < object->pin_count; i++)
        rc = remove_key(session, kc_s3_pin_name(&object->name, object->pins_s[i]));
    return rc;
}

static int keep(struct kc_session *session, struct kc_location location, uint64_t pin_ms)
{
    struct kc_s3_object object;
    int rc = examine(session, location, &object);
    if (rc < 0)
        return rc;
    if (pin_ms == 0) {
        if (kc_session_is_use_due(session, object.used_ms, object.now_ms))
            rc = mark_used(session, &object);
        if (rc == KC_EIO)
            no_uses_until_ms = kc_now_ms() + KC_MINUTE_MS;
        return rc == KC_EIO ? 0 : rc;
    }
    uint64_t end_s = (object.now_ms + pin_ms) / KC_SECOND_MS + 1;
    if (object.used_ms >= end_s * KC_SECOND_MS)
        return 0;
    rc = write_key(session, kc_s3_pin_name(&object.name, end_s), kc_span_text(""));
    return rc < 0 ? rc : remove_pins(session, &object);
}

static int unpin(struct kc_session *session, struct kc_location location)
{
    struct kc_s3_object object;
    int rc = examine(session, location, &object);
    if (rc < 0 || object.pin_count == 0 || (rc = mark_used(session, &object)) < 0)
        return rc;
    return remove_pins(session, &object);
}

/* It gives the time by this machine's clock. */
static int add_listed(void *found, const struct kc_s3_object *object)
{
    const char *dash = strchr(object->name.text, '-');
    struct kc_listed listed = {.used_ms = object->used_ms + kc_wall_ms() - object->now_ms};
    if (object->exists && dash &&
        OPENSSL_hexstr2buf_ex(listed.name.bytes, sizeof(listed.name), NULL, dash + 1, 0))
        kc_buffer_append(found, KC_SPAN_OF(listed));
    return kc_buffer_check(found);
}

static int list(struct kc_session *session, const struct kc_digest *index, struct kc_buffer *out)
{
    KC_BUFFER(found);
    int rc = kc_s3_walk(session, name_of(index, "-", "").text, add_listed, &found);
    return rc < 0 ? rc : kc_listed_append_latest(out, &found);
}

static struct kc_digest lessee_of(const struct kc_http_answer *answer)
{
    struct kc_digest lessee = {0};
    if (answer->body.size == sizeof(lessee))
        memcpy(&lessee, answer->body.data, sizeof(lessee));
    return lessee;
}

/* Both times are the server's, in whole seconds. */
static bool has_expired(const struct kc_session *session, const struct kc_http_answer *answer)
{
    uint64_t age_ms = (uint64_t)llabs((int64_t)(answer->date_ms - answer->modified_ms));
    return age_ms >= session->endpoint->lease_ms + KC_SECOND_MS;
}

/*
 * It reads first, so that on a server which ignores or refuses conditions only the nodes that ask
 * at the same moment all build.
 */
static int lease(struct kc_session *session, const struct kc_digest *index,
                 const struct kc_digest *token, struct kc_digest *lessee)
{
    struct kc_s3_name name = name_of(index, KC_S3_LEASE, "");
    KC_HTTP_ANSWER(answer);
    char condition[sizeof(answer.etag) + 16] = "If-None-Match: *";
    int rc = read_key(session, name, &answer);
    if (rc == 0) {
        *lessee = lessee_of(&answer);
        if (!kc_digest_equal(lessee, token) && !has_expired(session, &answer))
            return 0;
        snprintf(condition, sizeof(condition), "If-Match: %s", answer.etag);
    } else if (rc != KC_ENOENT) {
        return rc;
    }

    bool has_condition = rc == KC_ENOENT || *answer.etag;
    rc = kc_s3_send(session,
                    (struct kc_s3_request){"PUT", name.text, NULL, has_condition ? condition : NULL,
                                           .body = KC_SPAN_OF(*token)},
                    &answer);
    if (rc == KC_EIO && answer.status == NOT_IMPLEMENTED)
        rc = write_key(session, name, KC_SPAN_OF(*token));
    *lessee = rc == 0 ? *token : (struct kc_digest){0};
    bool lost =
        rc == KC_ENOENT ||
        (rc == KC_EIO && (answer.status == PRECONDITION_FAILED || answer.status == CONFLICT));
    return lost ? 0 : rc;
}

/* The lease may change hands between the two requests, which costs at most a second build. */
static int release(struct kc_session *session, const struct kc_digest *index,
                   const struct kc_digest *token)
{
    struct kc_s3_name name = name_of(index, KC_S3_LEASE, "");
    KC_HTTP_ANSWER(answer);
    int rc = read_key(session, name, &answer);
    if (rc < 0)
        return rc == KC_ENOENT ? 0 : rc;
    struct kc_digest lessee = lessee_of(&answer);
    return kc_digest_equal(&lessee, token) ? remove_key(session, name) : 0;
}

const struct kc_backend kc_s3_backend = {
    .most_at_once = 48, /* each has a connection, for which libcurl reads all the authorities */
    .quickest_poll_ms = 200, /* S3 throttles reads of one key at 5,500 a second: 1,100 nodes */
    .parse_address = kc_address_parse_bucket,
    .ping = kc_s3_ping,
    .put = put,
    .get = get,
    .keep = keep,
    .use_resolution_ms = use_resolution_ms,
    .unpin = unpin,
    .drop = drop,
    .list = list,
    .lease = lease,
    .release = release,
    .sweep = kc_s3_sweep,
    .measure = kc_s3_measure,
    .disconnect = kc_s3_disconnect,
};
