#include "daemon/backends/endpoint.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "common/base/error.h"
#include "daemon/aws/libcurl.h"
#include "daemon/backends/folder_root.h"
#include "daemon/backends/secret.h"

#define OWN_KEY_NAME "key"
#define MAX_CERTIFICATE_BYTES (4 << 20)

const char *kc_tls_trouble(void)
{
    unsigned long error = ERR_peek_error();
    ERR_clear_error();
    return ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error))
                                   : ERR_reason_error_string(error);
}

static int read_keys(struct kc_keys *keys, const char *path, bool own)
{
    KC_CLEANUP(kc_secret_deinit) struct kc_buffer secret = {0};
    int rc = kc_secret_read(&secret, path, KC_MIN_KEY_BYTES, own);
    return rc < 0 ? rc : kc_keys_derive(keys, kc_buffer_span(&secret));
}

static int read_second_key(struct kc_endpoint *endpoint, const struct kc_config *config)
{
    int rc = read_keys(&endpoint->second_keys, config->cluster_second_key_file, !config->shared);
    if (rc < 0)
        return kc_fail(rc, "cluster.second_key_file: %s", kc_error_message());
    endpoint->has_second_key =
        !kc_digest_equal(&endpoint->keys.naming, &endpoint->second_keys.naming);
    return 0;
}

static int read_key(struct kc_endpoint *endpoint, const struct kc_config *config)
{
    KC_BUFFER(path);
    int rc = 0;
    if (*config->cluster_key_file) {
        kc_buffer_printf(&path, "%s", config->cluster_key_file);
    } else if (*endpoint->address.folder && !config->shared) {
        kc_buffer_printf(&path, "%s/" OWN_KEY_NAME, endpoint->address.folder);
        endpoint->lacks_key = access(kc_buffer_text(&path), F_OK) < 0;
    } else {
        rc = kc_fail(KC_EINVAL, "cluster.url needs it: a secret of %d bytes or more",
                     KC_MIN_KEY_BYTES);
    }
    if (rc == 0 && !endpoint->lacks_key)
        rc = read_keys(&endpoint->keys, kc_buffer_text(&path), !config->shared);
    return rc < 0 ? kc_fail(rc, "cluster.key_file: %s", kc_error_message()) : 0;
}

int kc_endpoint_make_key(struct kc_endpoint *endpoint)
{
    if (!endpoint->lacks_key)
        return 0;
    KC_BUFFER(path);
    kc_buffer_printf(&path, "%s/" OWN_KEY_NAME, endpoint->address.folder);
    if (kc_buffer_check(&path) < 0 ||
        kc_folder_make_root(endpoint->address.folder, endpoint->in_home) < 0 ||
        kc_secret_create(path.data) < 0 || read_keys(&endpoint->keys, path.data, true) < 0)
        return KC_EUNREACHABLE;
    endpoint->lacks_key = false;
    return 0;
}

static int read_password(struct kc_address *address, const char *path)
{
    KC_CLEANUP(kc_secret_deinit) struct kc_buffer secret = {0};
    int rc = kc_secret_read(&secret, path, 1, false);
    if (rc == 0 && secret.size >= sizeof(address->password))
        rc =
            kc_fail(KC_EINVAL, "%s holds more than %zu bytes", path, sizeof(address->password) - 1);
    if (rc < 0)
        return kc_fail(rc, "cluster.password_file: %s", kc_error_message());
    memcpy(address->password, kc_buffer_text(&secret), secret.size + 1);
    return 0;
}

static struct kc_digest digest_certificate(const char *path)
{
    KC_CLEANUP(kc_secret_deinit) struct kc_buffer bytes = {0};
    KC_CLEANUP(kc_closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || kc_buffer_read(&bytes, fd, MAX_CERTIFICATE_BYTES) < 0)
        return (struct kc_digest){0};
    return kc_digest_of(kc_buffer_span(&bytes));
}

/* An OpenSSL that comes with a package has no authorities of its own. */
static bool trust_system(SSL_CTX *tls)
{
    const char *file = kc_libcurl_system_authorities();
    if (file && !getenv("SSL_CERT_FILE") && access(X509_get_default_cert_dir(), F_OK) < 0)
        return SSL_CTX_load_verify_file(tls, file) && SSL_CTX_set_default_verify_dir(tls);
    return SSL_CTX_set_default_verify_paths(tls);
}

static int prepare_tls(struct kc_endpoint *endpoint, const struct kc_config *config)
{
    const char *authority = config->cluster_ca_file, *own = config->cluster_cert_file;
    endpoint->ca_file = digest_certificate(authority);
    endpoint->cert_file = digest_certificate(own);
    endpoint->tls = SSL_CTX_new(TLS_client_method());
    if (!endpoint->tls)
        return kc_fail_memory();
    SSL_CTX_set_min_proto_version(endpoint->tls, TLS1_2_VERSION);
    SSL_CTX_set_verify(endpoint->tls, SSL_VERIFY_PEER, NULL);
    if (!(*authority ? SSL_CTX_load_verify_file(endpoint->tls, authority)
                     : trust_system(endpoint->tls)))
        return kc_fail(KC_EINVAL, "cluster.ca_file: cannot use %s: %s", authority,
                       kc_tls_trouble());
    if (*own && !(SSL_CTX_use_certificate_chain_file(endpoint->tls, own) &&
                  SSL_CTX_use_PrivateKey_file(endpoint->tls, own, SSL_FILETYPE_PEM)))
        return kc_fail(KC_EINVAL, "cluster.cert_file: %s needs a certificate and its key: %s", own,
                       kc_tls_trouble());
    return 0;
}

int kc_endpoint_init(struct kc_endpoint *endpoint, const struct kc_config *config)
{
    endpoint->timeout_ms = config->cluster_timeout_ms;
    endpoint->lease_ms = config->cluster_lease_ms;
    endpoint->retention_ms = config->cluster_retention_ms;
    endpoint->max_size = config->cluster_max_size;
    memcpy(endpoint->ca_path, config->cluster_ca_file, PATH_MAX);
    memcpy(endpoint->cert_path, config->cluster_cert_file, PATH_MAX);

    int rc = read_key(endpoint, config);
    if (rc == 0 && *config->cluster_second_key_file)
        rc = read_second_key(endpoint, config);
    if (rc == 0 && *config->cluster_password_file)
        rc = read_password(&endpoint->address, config->cluster_password_file);
    if (rc == 0 && endpoint->address.tls)
        rc = prepare_tls(endpoint, config);
    return rc;
}
