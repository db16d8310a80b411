/* Where the tier is and how to use it. Any thread may read it: only a late key changes it. */
#pragma once

#include <openssl/types.h>
#include <stdatomic.h>

#include "daemon/backends/address.h"
#include "daemon/backends/cipher.h"
#include "daemon/base/config.h"

struct kc_endpoint {
    struct kc_address address;
    struct kc_keys keys;
    struct kc_keys second_keys; /* for a rotation: what has these is read, and never written */
    bool has_second_key;
    atomic_bool lacks_key; /* until kc_endpoint_make_key() succeeds; `keys` are not to be read */
    bool in_home;          /* the default tier, in the user's cache folder */
    SSL_CTX *tls;          /* NULL without TLS */
    struct kc_digest ca_file, cert_file; /* as `tls` read them, to tell that they were renewed */
    char ca_path[PATH_MAX], cert_path[PATH_MAX]; /* for a bucket, whose connections read them */

    uint64_t timeout_ms;
    uint64_t lease_ms;
    uint64_t retention_ms;
    uint64_t max_size;
};

/* Fills in all but the address. It touches no server and makes no file. */
int kc_endpoint_init(struct kc_endpoint *endpoint, const struct kc_config *config);

/* For a private daemon without cluster.key_file: makes its key in the tier's folder, or reads it.
 */
int kc_endpoint_make_key(struct kc_endpoint *endpoint);

/* Why this thread's latest call of OpenSSL failed, or NULL. */
const char *kc_tls_trouble(void);
