/* One HTTP request, on a connection that is kept open for the next. Every call blocks. */
#pragma once

#include <stdint.h>

#include "common/base/buffer.h"

#define KC_HTTP_MAX_HEADERS 8

struct kc_http; /* for one thread at a time */

struct kc_http_request {
    const char *method;
    const char *url;
    struct kc_span headers; /* each "Name: value" and a NUL */
    struct kc_span body;    /* with data, even if empty, for a method that has one */
    size_t max_answer_bytes;

    const char *ca_file, *cert_file;      /* each may be empty */
    const char *region, *key_id, *secret; /* to sign for S3, unless the region is NULL */

    /* Called as bytes move, and once a second while none do. False ends the request. */
    bool (*goes_on)(void *context, bool moved);
    void *context;
};

struct kc_http_answer {
    long status;
    struct kc_buffer body;
    uint64_t date_ms; /* by the server's clock, as is the next; in whole seconds */
    uint64_t modified_ms;
    char etag[256];
    char bucket_region[64];
};

#define KC_HTTP_ANSWER(name) KC_CLEANUP(kc_http_answer_deinit) struct kc_http_answer name = {0}

void kc_http_answer_deinit(struct kc_http_answer *answer);

int kc_http_new(struct kc_http **out);
void kc_http_free(struct kc_http *http);

/*
 * Replaces the answer, and gives 0 whatever its status. KC_EIO if the connection broke, so that
 * another try may succeed; KC_EPROTOCOL if the answer is too long; else KC_EUNREACHABLE.
 */
int kc_http_send(struct kc_http *http, const struct kc_http_request *request,
                 struct kc_http_answer *answer);

/* Whether the status says that the server is busy or has a passing fault. */
bool kc_http_is_transient(const struct kc_http_answer *answer);

/* Whether it is AWS's error with this code. */
bool kc_http_is_error(const struct kc_http_answer *answer, const char *code);

/* Appends the code and message of AWS's error. A message that quotes a secret is left out. */
void kc_http_describe(struct kc_buffer *out, const struct kc_http_answer *answer,
                      const char *const *secrets);
