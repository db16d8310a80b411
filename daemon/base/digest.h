/* SHA-256. */
#pragma once

#include <openssl/sha.h>
#include <stdint.h>

#include "common/base/span.h"

struct kc_digest {
    uint8_t bytes[SHA256_DIGEST_LENGTH];
};

struct kc_hasher {
    SHA256_CTX context;
};

void kc_hasher_init(struct kc_hasher *hasher);
void kc_hasher_add(struct kc_hasher *hasher, struct kc_span bytes);
struct kc_digest kc_hasher_finish(struct kc_hasher *hasher);

struct kc_digest kc_digest_of(struct kc_span bytes);

/* The digest of two digests, in this order. */
struct kc_digest kc_digest_join(const struct kc_digest *first, const struct kc_digest *second);

static inline bool kc_digest_equal(const struct kc_digest *a, const struct kc_digest *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

/* Returned by value, to be used within one expression: kc_digest_hex(&key).text */
struct kc_hex {
    char text[2 * SHA256_DIGEST_LENGTH + 1];
};

struct kc_hex kc_digest_hex(const struct kc_digest *digest);
