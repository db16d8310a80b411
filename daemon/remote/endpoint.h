/* Where the tier is and how to use it. It never changes, so any thread may read it. */
#pragma once

#include <openssl/types.h>

#include "daemon/base/config.h"
#include "daemon/remote/address.h"
#include "daemon/remote/cipher.h"

struct kc_endpoint {
    atomic_uint references;
    struct kc_address address;
    struct kc_keys keys;
    SSL_CTX *tls; /* NULL without TLS */

    uint64_t timeout_ms;
    uint64_t lease_ms;
    uint64_t retention_ms;
    uint64_t max_size;
};

/* Reads the files that the settings name, and touches no server. A message names the setting. */
int kc_endpoint_new(struct kc_endpoint **out, const struct kc_address *address,
                    const struct kc_config *config);

struct kc_endpoint *kc_endpoint_ref(struct kc_endpoint *endpoint);
void kc_endpoint_unref(struct kc_endpoint *endpoint); /* takes NULL */
KC_DEFINE_CLEANUP(struct kc_endpoint *, kc_endpoint_unref)

/* Why this thread's latest call of OpenSSL failed, or NULL. */
const char *kc_tls_trouble(void);
