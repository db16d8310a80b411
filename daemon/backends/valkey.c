#include "daemon/backends/valkey.h"

#include "common/base/error.h"
#include "daemon/backends/valkey_connection.h"

#define OBJECT_PREFIX "kerncache:object:"
#define INDEX_PREFIX "kerncache:shelf:"
#define OBJECT OBJECT_PREFIX "%s"
#define INDEX INDEX_PREFIX "%s"
#define LEASE "kerncache:lease:%s"

/* hiredis's format has no PRIu64. */
typedef unsigned long long number;

static int ping(struct kc_session *session)
{
    KC_PIPELINE(pipeline);
    kc_pipeline_add(&pipeline, "UNLINK " LEASE, "none");
    int rc = kc_pipeline_run(&pipeline, session);
    return rc == KC_EIO ? 0 : rc;
}

static void add_use(struct kc_pipeline *pipeline, const struct kc_endpoint *endpoint,
                    struct kc_location location, uint64_t pin_ms)
{
    struct kc_hex name = kc_digest_hex(&location.name);
    number life_ms = pin_ms + endpoint->retention_ms, used_ms = kc_wall_ms() + pin_ms;
    if (location.index) {
        struct kc_hex index = kc_digest_hex(location.index);
        kc_pipeline_add(pipeline, "ZADD " INDEX " GT %llu %b", index.text, used_ms, &location.name,
                        sizeof(location.name));
        kc_pipeline_add(pipeline, "PEXPIRE " INDEX " %llu NX", index.text, life_ms);
        kc_pipeline_add(pipeline, "PEXPIRE " INDEX " %llu GT", index.text, life_ms);
    }
    kc_pipeline_add(pipeline, "PEXPIRE " OBJECT " %llu GT", name.text, life_ms);
}

static int put(struct kc_session *session, struct kc_location location, struct kc_span bytes)
{
    struct kc_hex name = kc_digest_hex(&location.name);
    KC_PIPELINE(pipeline);
    kc_pipeline_add(&pipeline, "SET " OBJECT " %b KEEPTTL", name.text, bytes.data, bytes.size);
    kc_pipeline_add(&pipeline, "PEXPIRE " OBJECT " %llu NX", name.text,
                    (number)session->endpoint->retention_ms);
    add_use(&pipeline, session->endpoint, location, 0);
    if (location.index)
        kc_pipeline_add(&pipeline, "ZREMRANGEBYRANK " INDEX " 0 %d",
                        kc_digest_hex(location.index).text, -1 - KC_MAX_INDEX);
    return kc_pipeline_run(&pipeline, session);
}

static int get(struct kc_session *session, struct kc_location location, struct kc_buffer *out)
{
    KC_PIPELINE(pipeline);
    kc_pipeline_add(&pipeline, "GET " OBJECT, kc_digest_hex(&location.name).text);
    int rc = kc_pipeline_run(&pipeline, session);
    if (rc < 0)
        return rc;
    if (pipeline.reply->type != REDIS_REPLY_STRING)
        return kc_fail(KC_ENOENT, "the server does not have it");
    kc_buffer_append(out, KC_SPAN(pipeline.reply->str, pipeline.reply->len));
    return kc_buffer_check(out);
}

static int keep(struct kc_session *session, struct kc_location location, uint64_t pin_ms)
{
    KC_PIPELINE(pipeline);
    add_use(&pipeline, session->endpoint, location, pin_ms);
    kc_pipeline_add(&pipeline, "EXISTS " OBJECT, kc_digest_hex(&location.name).text);
    int rc = kc_pipeline_run(&pipeline, session);

    /* A full server refuses to reorder the index, yet does all the rest. */
    if ((rc == 0 || rc == KC_EIO) && pipeline.reply && pipeline.reply->type == REDIS_REPLY_INTEGER)
        return pipeline.reply->integer ? 0 : kc_fail(KC_ENOENT, "the server does not have it");
    return rc < 0 ? rc : kc_fail(KC_EIO, "the server's answer makes no sense");
}

static int unpin(struct kc_session *session, struct kc_location location)
{
    KC_PIPELINE(pipeline);
    kc_pipeline_add(&pipeline, "PEXPIRE " OBJECT " %llu LT", kc_digest_hex(&location.name).text,
                    (number)session->endpoint->retention_ms);
    if (location.index)
        kc_pipeline_add(&pipeline, "ZADD " INDEX " XX LT %llu %b",
                        kc_digest_hex(location.index).text, (number)kc_wall_ms(), &location.name,
                        sizeof(location.name));
    return kc_pipeline_run(&pipeline, session);
}

static int drop(struct kc_session *session, struct kc_location location)
{
    KC_PIPELINE(pipeline);
    if (location.index)
        kc_pipeline_add(&pipeline, "ZREM " INDEX " %b", kc_digest_hex(location.index).text,
                        &location.name, sizeof(location.name));
    kc_pipeline_add(&pipeline, "UNLINK " OBJECT, kc_digest_hex(&location.name).text);
    return kc_pipeline_run(&pipeline, session);
}

static bool read_digest(const redisReply *reply, struct kc_digest *out)
{
    if (reply->type != REDIS_REPLY_STRING || reply->len != sizeof(*out))
        return false;
    memcpy(out, reply->str, sizeof(*out));
    return true;
}

static int list(struct kc_session *session, const struct kc_digest *index, struct kc_buffer *out)
{
    KC_PIPELINE(pipeline);
    kc_pipeline_add(&pipeline, "ZRANGE " INDEX " 0 %d REV WITHSCORES", kc_digest_hex(index).text,
                    KC_MAX_INDEX - 1);
    int rc = kc_pipeline_run(&pipeline, session);
    if (rc < 0)
        return rc;
    size_t count = KC_MIN(pipeline.reply->elements / 2, (size_t)KC_MAX_INDEX);
    for (size_t i = 0; i < count; i++) {
        const redisReply *score = pipeline.reply->element[2 * i + 1];
        struct kc_listed listed = {.used_ms = score->str ? strtoull(score->str, NULL, 10) : 0};
        if (read_digest(pipeline.reply->element[2 * i], &listed.name))
            kc_buffer_append(out, KC_SPAN_OF(listed));
    }
    return kc_buffer_check(out);
}

/*
 * Here and in release() the lease may change hands between the two round trips. That costs at most
 * a second build, and lets the server's operator forbid scripts.
 */
static int lease(struct kc_session *session, const struct kc_digest *index,
                 const struct kc_digest *token, struct kc_digest *lessee)
{
    struct kc_hex name = kc_digest_hex(index);
    number lease_ms = session->endpoint->lease_ms;
    KC_PIPELINE(claim);
    kc_pipeline_add(&claim, "SET " LEASE " %b NX GET PX %llu", name.text, token, sizeof(*token),
                    lease_ms);
    int rc = kc_pipeline_run(&claim, session);
    if (rc < 0)
        return rc;
    *lessee = claim.reply->type == REDIS_REPLY_NIL ? *token : (struct kc_digest){0};
    if (claim.reply->type == REDIS_REPLY_NIL)
        return 0;

    KC_PIPELINE(renewal);
    if (read_digest(claim.reply, lessee) && kc_digest_equal(lessee, token))
        kc_pipeline_add(&renewal, "PEXPIRE " LEASE " %llu", name.text, lease_ms);
    else if (kc_digest_equal(lessee, &(struct kc_digest){0}))
        kc_pipeline_add(&renewal, "PEXPIRE " LEASE " %llu LT", name.text, lease_ms); /* damaged */
    return renewal.count > 0 ? kc_pipeline_run(&renewal, session) : 0;
}

static int release(struct kc_session *session, const struct kc_digest *index,
                   const struct kc_digest *token)
{
    struct kc_hex name = kc_digest_hex(index);
    struct kc_digest lessee;
    KC_PIPELINE(check);
    kc_pipeline_add(&check, "GET " LEASE, name.text);
    int rc = kc_pipeline_run(&check, session);
    if (rc < 0 || !read_digest(check.reply, &lessee) || !kc_digest_equal(&lessee, token))
        return rc;
    KC_PIPELINE(removal);
    kc_pipeline_add(&removal, "UNLINK " LEASE, name.text);
    return kc_pipeline_run(&removal, session);
}

static int measure_keys(struct kc_session *session, const redisReply *keys, bool purging,
                        struct kc_tier_usage *usage)
{
    KC_PIPELINE(sizes);
    KC_PIPELINE(removal);
    for (size_t i = 0; i < keys->elements; i++) {
        const char *key = keys->element[i]->str ? keys->element[i]->str : "";
        if (kc_text_after(key, OBJECT_PREFIX))
            kc_pipeline_add(&sizes, "STRLEN %s", key);
        if (purging && (kc_text_after(key, OBJECT_PREFIX) || kc_text_after(key, INDEX_PREFIX)))
            kc_pipeline_add(&removal, "UNLINK %s", key);
    }
    if (sizes.commands.failed || removal.commands.failed)
        return kc_fail_memory();
    int rc = sizes.count > 0 ? kc_pipeline_run(&sizes, session) : 0;
    usage->objects += sizes.count;
    usage->bytes += sizes.sum;
    return rc == 0 && removal.count > 0 ? kc_pipeline_run(&removal, session) : rc;
}

static int measure(struct kc_session *session, bool purging, struct kc_tier_usage *usage)
{
    number cursor = 0;
    int rc;
    do {
        KC_PIPELINE(scan);
        kc_pipeline_add(&scan, "SCAN %llu MATCH kerncache:* COUNT 1000", cursor);
        if ((rc = kc_pipeline_run(&scan, session)) < 0)
            return rc;
        if (scan.reply->elements != 2 || !scan.reply->element[0]->str)
            return kc_fail(KC_EIO, "the server's answer makes no sense");
        cursor = strtoull(scan.reply->element[0]->str, NULL, 10);
        rc = measure_keys(session, scan.reply->element[1], purging, usage);
    } while (rc == 0 && cursor != 0 && !session->abandoned);
    return rc;
}

const struct kc_backend kc_valkey_backend = {
    .parse_address = kc_address_parse_server,
    .ping = ping,
    .put = put,
    .get = get,
    .keep = keep,
    .unpin = unpin,
    .drop = drop,
    .list = list,
    .lease = lease,
    .release = release,
    .measure = measure,
    .disconnect = kc_valkey_disconnect,
};
