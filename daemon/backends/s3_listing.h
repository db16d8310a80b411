/*
 * The tier's keys in a bucket. S3 cannot change an object's time without copying it, so a use and a
 * pin are empty objects beside it, *markers*, which a listing brings along:
 *
 *     ab/NAME  ab/INDEX-NAME       an object, outside or in an index
 *     OBJECT.used                  last used when this was written
 *     OBJECT.pin-SECONDS           pinned until then
 *     ab/INDEX.lease               the token of the index's lessee
 *
 * All times are by the server's clock.
 */
#pragma once

#include "daemon/backends/s3_connection.h"

#define KC_S3_USED ".used"
#define KC_S3_PIN ".pin-"
#define KC_S3_LEASE ".lease"

/* Below KC_S3_ROOT. Returned by value. */
struct kc_s3_name {
    char text[192];
};

/* An object or a lease, with its markers. */
struct kc_s3_object {
    struct kc_s3_name name;
    bool exists; /* false for markers that have outlived it */
    bool is_lease;
    uint64_t bytes;
    uint64_t used_ms; /* the latest of its writing, its last use and the end of its pins */
    uint64_t now_ms;

    bool has_use;
    size_t pin_count;
    uint64_t pins_s[8]; /* any more are seen once these are gone */
};

typedef int kc_s3_visit_fn(void *context, const struct kc_s3_object *object);

/* Visits those whose names start so, in order, until a visit fails. Other keys are passed over. */
int kc_s3_walk(struct kc_session *session, const char *start, kc_s3_visit_fn *visit, void *context);

/* The state of a walk, whose pages come one by one. */
struct kc_s3_listing {
    kc_s3_visit_fn *visit;
    void *context;
    struct kc_s3_object object; /* whose markers may be on the next page */
    char last[1024];            /* the latest key, below KC_S3_ROOT */
    bool has_more;
};

int kc_s3_listing_add_page(struct kc_s3_listing *listing, struct kc_span xml, uint64_t now_ms);

/* Whether the bucket is there and may be listed. */
int kc_s3_ping(struct kc_session *session);

struct kc_s3_name kc_s3_use_name(const struct kc_s3_name *object);
struct kc_s3_name kc_s3_pin_name(const struct kc_s3_name *object, uint64_t end_s);
