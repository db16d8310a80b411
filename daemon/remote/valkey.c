/*
 * The tier on a server: an object is a string, a shelf is a set sorted by time of use, and a lease
 * is a string that expires. Keys expire a while after their last use, which a pin puts in the
 * future, so the policy volatile-ttl evicts the least recently used first and the pinned last.
 */
#include "common/base/error.h"
#include "daemon/remote/valkey_connection.h"

#define OBJECT "kerncache:object:%s"
#define SHELF "kerncache:shelf:%s"
#define LEASE "kerncache:lease:%s"

/* hiredis knows no PRIu64. */
typedef unsigned long long number;

static int ping(struct kc_session *session)
{
    KC_BATCH(batch);
    kc_batch_add(&batch, "UNLINK " LEASE, "none");
    int rc = kc_batch_run(&batch, session);
    return rc == KC_EIO ? 0 : rc;
}

static void add_use(struct kc_batch *batch, const struct kc_site *site, struct kc_place place,
                    uint64_t pin_ms)
{
    struct kc_hex name = kc_digest_hex(&place.name);
    number life_ms = pin_ms + site->retention_ms, used_ms = kc_wall_ms() + pin_ms;
    if (place.shelf) {
        struct kc_hex shelf = kc_digest_hex(place.shelf);
        kc_batch_add(batch, "ZADD " SHELF " GT %llu %b", shelf.text, used_ms, &place.name,
                     sizeof(place.name));
        kc_batch_add(batch, "PEXPIRE " SHELF " %llu NX", shelf.text, life_ms);
        kc_batch_add(batch, "PEXPIRE " SHELF " %llu GT", shelf.text, life_ms);
    }
    kc_batch_add(batch, "PEXPIRE " OBJECT " %llu GT", name.text, life_ms);
}

static int put(struct kc_session *session, struct kc_place place, struct kc_span bytes)
{
    struct kc_hex name = kc_digest_hex(&place.name);
    KC_BATCH(batch);
    kc_batch_add(&batch, "SET " OBJECT " %b KEEPTTL", name.text, bytes.data, bytes.size);
    kc_batch_add(&batch, "PEXPIRE " OBJECT " %llu NX", name.text,
                 (number)session->site->retention_ms);
    add_use(&batch, session->site, place, 0);
    if (place.shelf)
        kc_batch_add(&batch, "ZREMRANGEBYRANK " SHELF " 0 %d", kc_digest_hex(place.shelf).text,
                     -1 - KC_MAX_SHELF);
    return kc_batch_run(&batch, session);
}

static int get(struct kc_session *session, struct kc_place place, struct kc_buffer *out)
{
    KC_BATCH(batch);
    kc_batch_add(&batch, "GET " OBJECT, kc_digest_hex(&place.name).text);
    int rc = kc_batch_run(&batch, session);
    if (rc < 0)
        return rc;
    if (batch.reply->type != REDIS_REPLY_STRING)
        return kc_fail(KC_ENOENT, "the server does not have it");
    kc_buffer_append(out, KC_SPAN(batch.reply->str, batch.reply->len));
    return kc_buffer_check(out);
}

static int keep(struct kc_session *session, struct kc_place place, uint64_t pin_ms)
{
    KC_BATCH(batch);
    add_use(&batch, session->site, place, pin_ms);
    kc_batch_add(&batch, "EXISTS " OBJECT, kc_digest_hex(&place.name).text);
    int rc = kc_batch_run(&batch, session);

    /* A full server refuses to reorder the shelf, yet does all the rest. */
    if ((rc == 0 || rc == KC_EIO) && batch.reply && batch.reply->type == REDIS_REPLY_INTEGER)
        return batch.reply->integer ? 0 : kc_fail(KC_ENOENT, "the server does not have it");
    return rc < 0 ? rc : kc_fail(KC_EIO, "the server's answer makes no sense");
}

static int drop(struct kc_session *session, struct kc_place place)
{
    KC_BATCH(batch);
    if (place.shelf)
        kc_batch_add(&batch, "ZREM " SHELF " %b", kc_digest_hex(place.shelf).text, &place.name,
                     sizeof(place.name));
    kc_batch_add(&batch, "UNLINK " OBJECT, kc_digest_hex(&place.name).text);
    return kc_batch_run(&batch, session);
}

static bool read_digest(const redisReply *reply, struct kc_digest *out)
{
    if (reply->type != REDIS_REPLY_STRING || reply->len != sizeof(*out))
        return false;
    memcpy(out, reply->str, sizeof(*out));
    return true;
}

static int list(struct kc_session *session, const struct kc_digest *shelf, struct kc_buffer *out)
{
    KC_BATCH(batch);
    kc_batch_add(&batch, "ZRANGE " SHELF " 0 %d REV WITHSCORES", kc_digest_hex(shelf).text,
                 KC_MAX_SHELF - 1);
    int rc = kc_batch_run(&batch, session);
    if (rc < 0)
        return rc;
    size_t count = KC_MIN(batch.reply->elements / 2, (size_t)KC_MAX_SHELF);
    for (size_t i = 0; i < count; i++) {
        const redisReply *score = batch.reply->element[2 * i + 1];
        struct kc_listed listed = {.used_ms = score->str ? strtoull(score->str, NULL, 10) : 0};
        if (read_digest(batch.reply->element[2 * i], &listed.name))
            kc_buffer_append(out, KC_SPAN_OF(listed));
    }
    return kc_buffer_check(out);
}

/*
 * Here and in release() the lease may change hands between the two round trips. That costs at most
 * a second build, and lets the server's operator forbid scripts.
 */
static int lease(struct kc_session *session, const struct kc_digest *shelf,
                 const struct kc_digest *token, struct kc_digest *holder)
{
    struct kc_hex name = kc_digest_hex(shelf);
    number lease_ms = session->site->lease_ms;
    KC_BATCH(claim);
    kc_batch_add(&claim, "SET " LEASE " %b NX GET PX %llu", name.text, token, sizeof(*token),
                 lease_ms);
    int rc = kc_batch_run(&claim, session);
    if (rc < 0)
        return rc;
    *holder = claim.reply->type == REDIS_REPLY_NIL ? *token : (struct kc_digest){0};
    if (claim.reply->type == REDIS_REPLY_NIL)
        return 0;

    KC_BATCH(renewal);
    if (read_digest(claim.reply, holder) && kc_digest_equal(holder, token))
        kc_batch_add(&renewal, "PEXPIRE " LEASE " %llu", name.text, lease_ms);
    else if (kc_digest_equal(holder, &(struct kc_digest){0}))
        kc_batch_add(&renewal, "PEXPIRE " LEASE " %llu LT", name.text, lease_ms); /* damaged */
    return renewal.count > 0 ? kc_batch_run(&renewal, session) : 0;
}

static int release(struct kc_session *session, const struct kc_digest *shelf,
                   const struct kc_digest *token)
{
    struct kc_hex name = kc_digest_hex(shelf);
    struct kc_digest holder;
    KC_BATCH(check);
    kc_batch_add(&check, "GET " LEASE, name.text);
    int rc = kc_batch_run(&check, session);
    if (rc < 0 || !read_digest(check.reply, &holder) || !kc_digest_equal(&holder, token))
        return rc;
    KC_BATCH(removal);
    kc_batch_add(&removal, "UNLINK " LEASE, name.text);
    return kc_batch_run(&removal, session);
}

const struct kc_backend kc_valkey_backend = {
    .ping = ping,
    .put = put,
    .get = get,
    .keep = keep,
    .drop = drop,
    .list = list,
    .lease = lease,
    .release = release,
};
