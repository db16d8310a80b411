#include "daemon/remote/endpoint.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "common/base/error.h"
#include "common/fs/paths.h"
#include "daemon/remote/secret.h"

#define OWN_KEY_NAME "key"

const char *kc_tls_trouble(void)
{
    unsigned long error = ERR_peek_error();
    ERR_clear_error();
    return ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error))
                                   : ERR_reason_error_string(error);
}

static int read_key(struct kc_site *site, const struct kc_config *config)
{
    KC_CLEANUP(kc_secret_deinit) struct kc_buffer secret = {0};
    KC_BUFFER(path);
    int rc = 0;
    if (*config->cluster_key_file) {
        kc_buffer_printf(&path, "%s", config->cluster_key_file);
    } else if (*site->address.folder && !config->shared) {
        kc_buffer_printf(&path, "%s/" OWN_KEY_NAME, site->address.folder);
        rc = kc_path_make_folders(site->address.folder, 0700);
        if (rc == 0)
            rc = kc_secret_create(kc_buffer_text(&path));
    } else {
        rc = kc_fail(KC_EINVAL, "cluster.url needs it: a secret of %d bytes or more",
                     KC_MIN_KEY_BYTES);
    }
    if (rc == 0)
        rc = kc_secret_read(&secret, kc_buffer_text(&path), KC_MIN_KEY_BYTES, !config->shared);
    if (rc == 0)
        rc = kc_keys_derive(&site->keys, kc_buffer_span(&secret));
    return rc < 0 ? kc_fail(rc, "cluster.key_file: %s", kc_error_message()) : 0;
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

static int prepare_tls(struct kc_site *site, const struct kc_config *config)
{
    const char *authority = config->cluster_ca_file, *own = config->cluster_cert_file;
    site->tls = SSL_CTX_new(TLS_client_method());
    if (!site->tls)
        return kc_fail_memory();
    SSL_CTX_set_min_proto_version(site->tls, TLS1_2_VERSION);
    SSL_CTX_set_verify(site->tls, SSL_VERIFY_PEER, NULL);
    if (!(*authority ? SSL_CTX_load_verify_file(site->tls, authority)
                     : SSL_CTX_set_default_verify_paths(site->tls)))
        return kc_fail(KC_EINVAL, "cluster.ca_file: cannot use %s: %s", authority,
                       kc_tls_trouble());
    if (*own && !(SSL_CTX_use_certificate_chain_file(site->tls, own) &&
                  SSL_CTX_use_PrivateKey_file(site->tls, own, SSL_FILETYPE_PEM)))
        return kc_fail(KC_EINVAL, "cluster.cert_file: %s needs a certificate and its key: %s", own,
                       kc_tls_trouble());
    return 0;
}

int kc_site_new(struct kc_site **out, const struct kc_config *config)
{
    KC_CLEANUP(kc_site_freep) struct kc_site *site = calloc(1, sizeof(*site));
    if (!site)
        return kc_fail_memory();
    site->timeout_ms = config->cluster_timeout_ms;
    site->lease_ms = config->cluster_lease_ms;
    site->retention_ms = config->cluster_retention_ms;
    site->max_size = config->cluster_max_size;

    int rc = 0;
    if (*config->cluster_url)
        rc = kc_address_parse(&site->address, config->cluster_url);
    else
        kc_address_set_folder(&site->address, config->cluster_home);
    if (rc < 0)
        return kc_fail(rc, "cluster.url: %s", kc_error_message());
    rc = read_key(site, config);
    if (rc == 0 && *config->cluster_password_file)
        rc = read_password(&site->address, config->cluster_password_file);
    if (rc == 0 && site->address.tls)
        rc = prepare_tls(site, config);
    if (rc == 0)
        *out = KC_TAKE(site);
    return rc;
}

void kc_site_free(struct kc_site *site)
{
    if (!site)
        return;
    SSL_CTX_free(site->tls);
    explicit_bzero(site, sizeof(*site));
    free(site);
}
