/* The older interface cannot fail or allocate, which suits a digest for every hit. */
#define OPENSSL_API_COMPAT 10101

#include "daemon/base/digest.h"

void kc_hasher_init(struct kc_hasher *hasher)
{
    SHA256_Init(&hasher->context);
}

void kc_hasher_add(struct kc_hasher *hasher, struct kc_span bytes)
{
    SHA256_Update(&hasher->context, bytes.data, bytes.size);
}

struct kc_digest kc_hasher_finish(struct kc_hasher *hasher)
{
    struct kc_digest digest;
    SHA256_Final(digest.bytes, &hasher->context);
    return digest;
}

struct kc_digest kc_digest_of(struct kc_span bytes)
{
    struct kc_hasher hasher;
    kc_hasher_init(&hasher);
    kc_hasher_add(&hasher, bytes);
    return kc_hasher_finish(&hasher);
}

struct kc_digest kc_digest_join(const struct kc_digest *first, const struct kc_digest *second)
{
    struct kc_digest both[] = {*first, *second};
    return kc_digest_of(KC_SPAN_OF(both));
}

struct kc_hex kc_digest_hex(const struct kc_digest *digest)
{
    static const char digits[] = "0123456789abcdef";
    struct kc_hex hex = {0};
    for (size_t i = 0; i < sizeof(digest->bytes); i++) {
        hex.text[2 * i] = digits[digest->bytes[i] >> 4];
        hex.text[2 * i + 1] = digits[digest->bytes[i] & 0xf];
    }
    return hex;
}
