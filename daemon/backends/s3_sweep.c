#include "daemon/backends/s3_sweep.h"

#include <openssl/evp.h>

#include "common/base/error.h"
#include "daemon/aws/text.h"
#include "daemon/backends/s3_listing.h"

#define STALE_LEASE_MS KC_HOUR_MS /* one as old was left by a node that died */

/* S3 takes 1,000, but counts each as a write, and answers once all are done. */
#define BATCH_KEYS 250
#define BATCH_MS (30 * KC_SECOND_MS)

struct use {
    uint64_t used_ms;
    uint64_t bytes;
};

/* To evict takes a second walk, so that a sweep need not hold the names of millions of objects. */
struct sweep {
    struct kc_session *session;
    struct kc_buffer doomed; /* struct kc_s3_name */
    struct kc_buffer uses;
    struct kc_tier_usage usage;
    bool purging;
    uint64_t now_ms;
    struct use cutoff; /* all before this time goes, and so many bytes of that very time */
};

static void sweep_deinit(struct sweep *sweep)
{
    kc_buffer_deinit(&sweep->doomed);
    kc_buffer_deinit(&sweep->uses);
}

static int remove_together(struct kc_session *session, const struct kc_s3_name *names, size_t count)
{
    KC_BUFFER(prefix);
    KC_BUFFER(xml);
    kc_xml_escape(&prefix, session->endpoint->address.prefix);
    kc_buffer_printf(&xml, "<Delete><Quiet>true</Quiet>");
    for (size_t i = 0; i < count; i++)
        kc_buffer_printf(&xml, "<Object><Key>%s" KC_S3_ROOT "%s</Key></Object>",
                         kc_buffer_text(&prefix), names[i].text);
    kc_buffer_printf(&xml, "</Delete>");
    if (prefix.failed || xml.failed)
        return kc_fail_memory();

    unsigned char md5[EVP_MAX_MD_SIZE];
    unsigned size;
    char header[64] = "Content-MD5: ";
    if (!EVP_Digest(xml.data, xml.size, md5, &size, EVP_md5(), NULL))
        return KC_EIO;
    EVP_EncodeBlock((unsigned char *)strchr(header, '\0'), md5, (int)size);
    KC_HTTP_ANSWER(answer);
    struct kc_s3_request request = {"POST", .query = "delete=", .header = header,
                                    .body = kc_buffer_span(&xml), .work_ms = BATCH_MS};
    int rc = kc_s3_send(session, request, &answer);
    return rc == 0 && kc_xml_element(kc_buffer_span(&answer.body), "Error", NULL).data ? KC_EIO
                                                                                       : rc;
}

/* One by one is for a server without the other way, and names the cause if a key is refused. */
static int remove_doomed(struct sweep *sweep)
{
    const struct kc_s3_name *names = (const struct kc_s3_name *)sweep->doomed.data;
    size_t count = sweep->doomed.size / sizeof(*names);
    int rc = count > 0 ? remove_together(sweep->session, names, count) : 0;
    if (rc == KC_EIO) {
        KC_HTTP_ANSWER(answer);
        rc = 0;
        for (size_t i = 0; i < count && (rc == 0 || rc == KC_ENOENT); i++)
            rc = kc_s3_send(sweep->session, (struct kc_s3_request){"DELETE", .name = names[i].text},
                            &answer);
    }
    kc_buffer_truncate(&sweep->doomed, 0);
    return rc == KC_ENOENT ? 0 : rc;
}

static int doom_key(struct sweep *sweep, struct kc_s3_name name)
{
    kc_buffer_append(&sweep->doomed, KC_SPAN_OF(name));
    return sweep->doomed.size == BATCH_KEYS * sizeof(name) ? remove_doomed(sweep)
                                                           : kc_buffer_check(&sweep->doomed);
}

static int doom(struct sweep *sweep, const struct kc_s3_object *object)
{
    int rc = object->exists ? doom_key(sweep, object->name) : 0;
    if (rc == 0 && object->has_use)
        rc = doom_key(sweep, kc_s3_use_name(&object->name));
    for (size_t i = 0; rc == 0 && i < object->pin_count; i++)
        rc = doom_key(sweep, kc_s3_pin_name(&object->name, object->pins_s[i]));
    return rc;
}

static int walk(struct sweep *sweep, kc_s3_visit_fn *visit)
{
    int rc = kc_s3_walk(sweep->session, "", visit, sweep);
    return rc < 0 ? rc : remove_doomed(sweep);
}

static int expire(void *context, const struct kc_s3_object *object)
{
    struct sweep *sweep = context;
    uint64_t life_ms = object->is_lease ? STALE_LEASE_MS : sweep->session->endpoint->retention_ms;
    sweep->now_ms = object->now_ms;
    if (!object->exists || object->used_ms + life_ms < object->now_ms)
        return doom(sweep, object);
    if (object->is_lease)
        return 0;
    struct use use = {object->used_ms, object->bytes};
    sweep->usage.bytes += use.bytes;
    kc_buffer_append(&sweep->uses, KC_SPAN_OF(use));
    return kc_buffer_check(&sweep->uses);
}

static int earliest_first(const void *left, const void *right)
{
    const struct use *a = left, *b = right;
    return (a->used_ms > b->used_ms) - (a->used_ms < b->used_ms);
}

static void choose_cutoff(struct sweep *sweep)
{
    uint64_t bytes = sweep->usage.bytes;
    struct use *uses = (struct use *)sweep->uses.data;
    size_t count = sweep->uses.size / sizeof(*uses);
    if (count > 1)
        qsort(uses, count, sizeof(*uses), earliest_first);
    for (size_t i = 0;
         i < count && kc_session_evicts(sweep->session, bytes, uses[i].used_ms, sweep->now_ms);
         i++) {
        if (uses[i].used_ms != sweep->cutoff.used_ms)
            sweep->cutoff = (struct use){.used_ms = uses[i].used_ms};
        sweep->cutoff.bytes += uses[i].bytes;
        bytes -= uses[i].bytes;
    }
}

static int evict(void *context, const struct kc_s3_object *object)
{
    struct sweep *sweep = context;
    struct use *cutoff = &sweep->cutoff;
    bool ties = object->used_ms == cutoff->used_ms;
    if (object->is_lease || object->used_ms > cutoff->used_ms || (ties && cutoff->bytes == 0))
        return 0;
    if (ties)
        cutoff->bytes -= KC_MIN(cutoff->bytes, object->bytes);
    return doom(sweep, object);
}

int kc_s3_sweep(struct kc_session *session)
{
    KC_CLEANUP(sweep_deinit) struct sweep sweep = {.session = session};
    int rc = walk(&sweep, expire);
    if (rc < 0)
        return rc;
    choose_cutoff(&sweep);
    return sweep.cutoff.used_ms > 0 ? walk(&sweep, evict) : 0;
}

static int count_object(void *context, const struct kc_s3_object *object)
{
    struct sweep *sweep = context;
    if (object->is_lease)
        return 0;
    sweep->usage.objects += object->exists;
    sweep->usage.bytes += object->bytes;
    return sweep->purging ? doom(sweep, object) : 0;
}

int kc_s3_measure(struct kc_session *session, bool purging, struct kc_tier_usage *usage)
{
    KC_CLEANUP(sweep_deinit) struct sweep sweep = {.session = session, .purging = purging};
    int rc = walk(&sweep, count_object);
    *usage = sweep.usage;
    return rc;
}
