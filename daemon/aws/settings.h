/* The region, the endpoints and the source of credentials, found as AWS's own tools find them. */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "common/base/buffer.h"

struct kc_aws_credentials {
    char key_id[256];
    char secret[1024];
    char token[16384];   /* empty unless they are temporary */
    uint64_t expires_ms; /* by this machine's clock; 0 if unknown */
};

/* Plain data. An empty text is one that is not set. */
struct kc_aws_settings {
    char region[64];
    char s3_endpoint[1024], sts_endpoint[1024]; /* without a slash at the end */
    char addressing_style[16];
    char ca_bundle[PATH_MAX];

    /* At most one of these three is set. */
    struct kc_aws_credentials credentials;
    char process[4096];
    char token_file[PATH_MAX];

    char role_arn[2048], role_session_name[128]; /* for the token */
    char origin[256];                            /* of the credentials, for messages */
};

/* Reads the environment and the shared files. It fails if they name no credentials. */
int kc_aws_settings_read(struct kc_aws_settings *out);

/* Checks what would break a header. The token's data may be NULL. A message quotes none of them. */
int kc_aws_credentials_set(struct kc_aws_credentials *out, struct kc_span key_id,
                           struct kc_span secret, struct kc_span token);

bool kc_aws_is_region(const char *text);

/* These append a URL without a slash at its end. A bucket's region may not be the settings'. */
void kc_aws_bucket_url(struct kc_buffer *out, const struct kc_aws_settings *settings,
                       const char *region, const char *bucket);
void kc_aws_sts_url(struct kc_buffer *out, const struct kc_aws_settings *settings);
