/* Names and contents in the tier: without the key, neither can be read, made or moved. */
#pragma once

#include "daemon/base/blob.h"
#include "daemon/base/digest.h"

/* It goes into the keys, so that each version has names of its own and none misreads another. */
#define KC_TIER_VERSION "1"

struct kc_keys {
    struct kc_digest naming;
    struct kc_digest encryption;
};

int kc_keys_derive(struct kc_keys *out, struct kc_span secret);

/* HMAC-SHA-256 of what an object is, what it belongs to, and a number. Zero when out of memory. */
struct kc_digest kc_keys_name(const struct kc_keys *keys, char kind, const struct kc_digest *of,
                              int64_t number);

/* AES-256-GCM, under a key that is for this name alone. NULL when out of memory. */
struct kc_blob *kc_encrypt(const struct kc_keys *keys, const struct kc_digest *name,
                           struct kc_span plain);

#define KC_CIPHER_OVERHEAD_BYTES 28 /* what encryption adds */

/* Writes KC_CIPHER_OVERHEAD_BYTES less than it is given. KC_EPROTOCOL if they were altered. */
int kc_decrypt(const struct kc_keys *keys, const struct kc_digest *name, struct kc_span encrypted,
               void *plain);
