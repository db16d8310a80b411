/* Signed requests to the bucket, with retries, on a connection that stays with the thread. */
#pragma once

#include "daemon/aws/http.h"
#include "daemon/backends/backend.h"

/* Below the URL's prefix. */
#define KC_S3_ROOT KC_TIER_ROOT "/"

struct kc_s3_request {
    const char *method;
    const char *name;    /* below KC_S3_ROOT; NULL for the bucket itself */
    const char *query;   /* encoded and sorted, which libcurl before 8.3 leaves to us; or NULL */
    const char *header;  /* one more, or NULL */
    struct kc_span body; /* for PUT and POST */
    uint64_t work_ms;    /* for which the server may be silent, besides cluster.timeout */
};

/*
 * Gives 0 for a status of 2xx, and KC_ENOENT for a key that is missing. A write that is refused, as
 * one whose condition fails, gives KC_EIO, and the answer has its status.
 */
int kc_s3_send(struct kc_session *session, struct kc_s3_request request,
               struct kc_http_answer *answer);

void kc_s3_disconnect(void *connection);
