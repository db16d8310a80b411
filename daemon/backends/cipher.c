#include "daemon/backends/cipher.h"

#include <limits.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include "common/base/error.h"

/* Followed by the ciphertext. */
struct prefix {
    uint8_t nonce[12];
    uint8_t tag[16];
};
_Static_assert(sizeof(struct prefix) == KC_CIPHER_OVERHEAD_BYTES, "as cipher.h says");

KC_DEFINE_CLEANUP(EVP_CIPHER_CTX *, EVP_CIPHER_CTX_free)

static bool authenticate(struct kc_digest *out, struct kc_span key, struct kc_span bytes)
{
    return HMAC(EVP_sha256(), key.data, (int)key.size, (const uint8_t *)bytes.data, bytes.size,
                out->bytes, NULL) != NULL;
}

int kc_keys_derive(struct kc_keys *out, struct kc_span secret)
{
    if (!authenticate(&out->naming, secret, kc_span_text("kerncache names " KC_TIER_VERSION)) ||
        !authenticate(&out->encryption, secret, kc_span_text("kerncache seals " KC_TIER_VERSION)))
        return kc_fail(KC_EIO, "libcrypto cannot compute HMAC-SHA-256");
    return 0;
}

struct kc_digest kc_keys_name(const struct kc_keys *keys, char kind, const struct kc_digest *of,
                              int64_t number)
{
    struct __attribute__((packed)) {
        char kind;
        struct kc_digest of;
        int64_t number;
    } message = {kind, *of, number};

    struct kc_digest name = {0};
    authenticate(&name, KC_SPAN_OF(keys->naming), KC_SPAN_OF(message));
    return name;
}

static int damaged(void)
{
    return kc_fail(KC_EPROTOCOL, "it was altered or damaged");
}

/* Only the tag tells of damage. What comes before it fails for lack of memory. */
static int run_cipher(const struct kc_keys *keys, const struct kc_digest *name,
                      struct prefix *prefix, struct kc_span input, uint8_t *output, bool encrypting)
{
    KC_CLEANUP(EVP_CIPHER_CTX_freep) EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    struct kc_digest key;
    int size;
    if (!cipher || input.size > INT_MAX ||
        !authenticate(&key, KC_SPAN_OF(keys->encryption), KC_SPAN_OF(*name)) ||
        !EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key.bytes, prefix->nonce, encrypting) ||
        !EVP_CipherUpdate(cipher, output, &size, (const uint8_t *)input.data, (int)input.size))
        return kc_fail_memory();
    bool done = (encrypting || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG,
                                                   sizeof(prefix->tag), prefix->tag)) &&
                EVP_CipherFinal_ex(cipher, output + size, &size) &&
                (!encrypting || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG,
                                                    sizeof(prefix->tag), prefix->tag));
    return done ? 0 : damaged();
}

struct kc_blob *kc_encrypt(const struct kc_keys *keys, const struct kc_digest *name,
                           struct kc_span plain)
{
    struct prefix prefix;
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *encrypted = kc_blob_new(sizeof(prefix) + plain.size);
    if (!encrypted || RAND_bytes(prefix.nonce, sizeof(prefix.nonce)) != 1 ||
        run_cipher(keys, name, &prefix, plain, (uint8_t *)encrypted->data + sizeof(prefix), true) <
            0)
        return NULL;
    memcpy(encrypted->data, &prefix, sizeof(prefix));
    return KC_TAKE(encrypted);
}

int kc_decrypt(const struct kc_keys *keys, const struct kc_digest *name, struct kc_span encrypted,
               void *plain)
{
    struct prefix prefix;
    if (encrypted.size < sizeof(prefix))
        return damaged();
    memcpy(&prefix, encrypted.data, sizeof(prefix));
    return run_cipher(keys, name, &prefix, kc_span_skip(encrypted, sizeof(prefix)), plain, false);
}
