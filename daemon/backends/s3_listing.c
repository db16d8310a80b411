#include "daemon/backends/s3_listing.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/base/error.h"
#include "daemon/aws/text.h"

#define HEX "0123456789abcdef"
#define NAME_DIGITS (2 * sizeof(struct kc_digest))
#define MAX_PIN_DIGITS 12

struct kc_s3_name kc_s3_use_name(const struct kc_s3_name *object)
{
    struct kc_s3_name name;
    snprintf(name.text, sizeof(name.text), "%.160s" KC_S3_USED, object->text);
    return name;
}

struct kc_s3_name kc_s3_pin_name(const struct kc_s3_name *object, uint64_t end_s)
{
    struct kc_s3_name name;
    snprintf(name.text, sizeof(name.text), "%.160s" KC_S3_PIN "%" PRIu64, object->text, end_s);
    return name;
}

/* The size of the object's name that the key starts with, or 0. */
static size_t object_name_size(const char *key)
{
    if (strspn(key, HEX) != 2 || key[2] != '/' || strspn(key + 3, HEX) != NAME_DIGITS)
        return 0;
    size_t size = 3 + NAME_DIGITS;
    if (key[size] == '-' && strspn(key + size + 1, HEX) == NAME_DIGITS)
        return size + 1 + NAME_DIGITS;
    return strcmp(key + size, KC_S3_LEASE) == 0 ? size + strlen(KC_S3_LEASE) : size;
}

static int flush(struct kc_s3_listing *listing)
{
    int rc = *listing->object.name.text ? listing->visit(listing->context, &listing->object) : 0;
    listing->object = (struct kc_s3_object){0};
    return rc;
}

static uint64_t pin_end_s(const char *suffix)
{
    const char *digits = kc_text_after(suffix, KC_S3_PIN);
    size_t count = digits ? strspn(digits, "0123456789") : 0;
    return count > 0 && count <= MAX_PIN_DIGITS && !digits[count] ? strtoull(digits, NULL, 10) : 0;
}

static int add_key(struct kc_s3_listing *listing, struct kc_span fields, uint64_t now_ms)
{
    const char *key = listing->last;
    struct kc_span name = KC_SPAN(key, object_name_size(key));
    const char *suffix = key + name.size;
    uint64_t end_s = pin_end_s(suffix);
    bool is_use = strcmp(suffix, KC_S3_USED) == 0;
    if (name.size == 0 || (*suffix && !is_use && end_s == 0))
        return 0;
    uint64_t written_ms = kc_iso_time_ms(kc_xml_element(fields, "LastModified", NULL));
    if (written_ms == 0)
        return kc_fail(KC_EIO, "the bucket's listing lacks the time of an object");

    struct kc_s3_object *object = &listing->object;
    int rc = kc_span_equal(name, kc_span_text(object->name.text)) ? 0 : flush(listing);
    KC_TEXT_COPY(object->name.text, name);
    object->now_ms = now_ms;
    object->used_ms = KC_MAX(object->used_ms, KC_MAX(written_ms, end_s * KC_SECOND_MS));
    object->has_use |= is_use;
    if (end_s > 0 && object->pin_count < KC_COUNT(object->pins_s))
        object->pins_s[object->pin_count++] = end_s;
    if (!*suffix) {
        char size[14];
        KC_TEXT_COPY(size, kc_xml_element(fields, "Size", NULL));
        object->exists = true;
        object->is_lease = strchr(key, '.');
        object->bytes = strtoull(size, NULL, 10);
    }
    return rc;
}

int kc_s3_listing_add_page(struct kc_s3_listing *listing, struct kc_span xml, uint64_t now_ms)
{
    struct kc_span truncated = kc_xml_element(xml, "IsTruncated", NULL);
    if (!truncated.data)
        return kc_fail(KC_EUNREACHABLE, "the answer is no listing of a bucket; check the endpoint");
    listing->has_more = kc_span_equal(truncated, kc_span_text("true"));
    char before[sizeof(listing->last)];
    memcpy(before, listing->last, sizeof(before));

    /* The prefix is skipped and not compared, as servers escape it in different ways. */
    for (struct kc_span fields; (fields = kc_xml_element(xml, "Contents", &xml)).data;) {
        struct kc_span key = kc_xml_element(fields, "Key", NULL);
        const char *root =
            key.data ? memmem(key.data, key.size, KC_S3_ROOT, strlen(KC_S3_ROOT)) : NULL;
        if (!root)
            continue;
        KC_TEXT_COPY(listing->last,
                     kc_span_skip(key, (size_t)(root - key.data) + strlen(KC_S3_ROOT)));
        int rc = add_key(listing, fields, now_ms);
        if (rc < 0)
            return rc;
    }
    if (listing->has_more && strcmp(before, listing->last) >= 0)
        return kc_fail(KC_EIO, "the pages of the bucket's listing do not advance");
    return listing->has_more ? 0 : flush(listing);
}

static void add_parameter(struct kc_buffer *query, const struct kc_session *session,
                          const char *parameter, const char *name)
{
    kc_buffer_printf(query, "&%s=", parameter);
    kc_url_escape(query, kc_span_text(session->endpoint->address.prefix), "");
    kc_url_escape(query, kc_span_text(KC_S3_ROOT), "");
    kc_url_escape(query, kc_span_text(name), "");
}

/* A continuation token would do too, but may hold a "+", which some libcurls sign wrongly. */
static int ask_for_page(struct kc_session *session, const char *start, const char *after,
                        struct kc_http_answer *answer)
{
    KC_BUFFER(query);
    kc_buffer_printf(&query, "list-type=2");
    add_parameter(&query, session, "prefix", start);
    if (*after)
        add_parameter(&query, session, "start-after", after);
    return query.failed
               ? kc_fail_memory()
               : kc_s3_send(session, (struct kc_s3_request){"GET", .query = query.data}, answer);
}

int kc_s3_walk(struct kc_session *session, const char *start, kc_s3_visit_fn *visit, void *context)
{
    struct kc_s3_listing listing = {.visit = visit, .context = context};
    KC_HTTP_ANSWER(answer);
    int rc;
    do {
        rc = ask_for_page(session, start, listing.last, &answer);
        if (rc == 0)
            rc = kc_s3_listing_add_page(&listing, kc_buffer_span(&answer.body), answer.date_ms);
    } while (rc == 0 && listing.has_more);
    return rc == KC_EPROTOCOL ? KC_EIO : rc;
}

static int ignore(void *context, const struct kc_s3_object *object)
{
    (void)context;
    (void)object;
    return 0;
}

int kc_s3_ping(struct kc_session *session)
{
    return kc_s3_walk(session, "none", ignore, NULL);
}
