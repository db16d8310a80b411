#include "daemon/remote/cipher.h"

#include <limits.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include "common/base/error.h"

/* Followed by the ciphertext. */
struct seal {
    uint8_t nonce[12];
    uint8_t tag[16];
};
_Static_assert(sizeof(struct seal) == KC_SEAL_BYTES, "the header says so");

KC_DEFINE_CLEANUP(EVP_CIPHER_CTX *, EVP_CIPHER_CTX_free)

static bool authenticate(struct kc_digest *out, struct kc_span key, struct kc_span bytes)
{
    return HMAC(EVP_sha256(), key.data, (int)key.size, (const uint8_t *)bytes.data, bytes.size,
                out->bytes, NULL) != NULL;
}

int kc_keys_derive(struct kc_keys *out, struct kc_span secret)
{
    if (!authenticate(&out->naming, secret, kc_span_text("kerncache names " KC_TIER_VERSION)) ||
        !authenticate(&out->sealing, secret, kc_span_text("kerncache seals " KC_TIER_VERSION)))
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

    /* Out of memory, the name is zero: whatever is found there fails the check of its content. */
    struct kc_digest name = {0};
    authenticate(&name, KC_SPAN_OF(keys->naming), KC_SPAN_OF(message));
    return name;
}

static bool run_cipher(const struct kc_keys *keys, const struct kc_digest *name, struct seal *seal,
                       struct kc_span input, uint8_t *output, bool sealing)
{
    KC_CLEANUP(EVP_CIPHER_CTX_freep) EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    struct kc_digest key;
    int size;
    return cipher && input.size <= INT_MAX &&
           authenticate(&key, KC_SPAN_OF(keys->sealing), KC_SPAN_OF(*name)) &&
           EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key.bytes, seal->nonce, sealing) &&
           EVP_CipherUpdate(cipher, output, &size, (const uint8_t *)input.data, (int)input.size) &&
           (sealing ||
            EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, sizeof(seal->tag), seal->tag)) &&
           EVP_CipherFinal_ex(cipher, output + size, &size) &&
           (!sealing ||
            EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, sizeof(seal->tag), seal->tag));
}

struct kc_blob *kc_seal(const struct kc_keys *keys, const struct kc_digest *name,
                        struct kc_span plain)
{
    struct seal seal;
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *sealed = kc_blob_new(sizeof(seal) + plain.size);
    if (!sealed || RAND_bytes(seal.nonce, sizeof(seal.nonce)) != 1 ||
        !run_cipher(keys, name, &seal, plain, (uint8_t *)sealed->data + sizeof(seal), true))
        return NULL;
    memcpy(sealed->data, &seal, sizeof(seal));
    return KC_TAKE(sealed);
}

int kc_unseal(const struct kc_keys *keys, const struct kc_digest *name, struct kc_span sealed,
              void *plain)
{
    struct seal seal;
    if (sealed.size >= sizeof(seal)) {
        memcpy(&seal, sealed.data, sizeof(seal));
        if (run_cipher(keys, name, &seal, kc_span_skip(sealed, sizeof(seal)), plain, false))
            return 0;
    }
    return kc_fail(KC_EPROTOCOL, "it was altered or damaged");
}
