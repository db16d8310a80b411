/* Where the tier is and how to use it. It never changes, so any thread may read it. */
#pragma once

#include <openssl/types.h>

#include "daemon/base/config.h"
#include "daemon/remote/address.h"
#include "daemon/remote/cipher.h"

struct kc_endpoint {
    struct kc_address address;
    struct kc_keys keys;
    SSL_CTX *tls; /* NULL without TLS */

    uint64_t timeout_ms;
    uint64_t lease_ms;
    uint64_t retention_ms;
    uint64_t max_size;
};

/* Fills in all but the address. It touches no server, and a message names the setting. */
int kc_endpoint_init(struct kc_endpoint *endpoint, const struct kc_config *config);

/* Why this thread's latest call of OpenSSL failed, or NULL. */
const char *kc_tls_trouble(void);
