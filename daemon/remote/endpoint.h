/* Where the tier is and how to use it. It never changes, so any thread may read it. */
#pragma once

#include <openssl/types.h>

#include "daemon/base/config.h"
#include "daemon/remote/address.h"
#include "daemon/remote/cipher.h"

struct kc_site {
    struct kc_address address;
    struct kc_keys keys;
    SSL_CTX *tls; /* NULL without TLS */

    uint64_t timeout_ms;
    uint64_t lease_ms;
    uint64_t retention_ms;
    uint64_t max_size;
};

/* Reads the files that the settings name, and touches no server. A message names the setting. */
int kc_site_new(struct kc_site **out, const struct kc_config *config);

void kc_site_free(struct kc_site *site); /* takes NULL */
KC_DEFINE_CLEANUP(struct kc_site *, kc_site_free)

/* Why this thread's latest call of OpenSSL failed, or NULL. */
const char *kc_tls_trouble(void);
