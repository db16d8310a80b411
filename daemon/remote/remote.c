#include "daemon/remote/remote.h"

#include <openssl/ssl.h>
#include <strings.h>

#include "common/base/bucket_variables.h"
#include "common/base/error.h"
#include "daemon/backends/backends.h"
#include "daemon/backends/folder.h"
#include "daemon/backends/secret.h"
#include "daemon/base/log.h"
#include "daemon/remote/remote_lookup.h"
#include "daemon/remote/upload.h"

static void send_built_cb(void *lookup, int rc)
{
    (void)rc;
    kc_remote_lookup_leave(lookup);
}

/* The lease lasts until the entry is there for the nodes that wait. */
static void send_built(void *context, const struct kc_packed_entry *packed)
{
    struct kc_tier *tier = context;
    struct kc_remote_lookup *lookup = kc_remote_lookup_join(tier, &packed->label);
    int rc = kc_tier_send(tier, packed, 0, send_built_cb, lookup);
    if (rc < 0) {
        kc_tier_record_failure(tier, rc);
        kc_remote_lookup_leave(lookup);
    }
}

static bool names_tier(const struct kc_config *config)
{
    return *config->cluster_url && strcasecmp(config->cluster_url, "none") != 0;
}

static int read_named_tier(const struct kc_backend **backend, struct kc_endpoint *endpoint,
                           const struct kc_config *config)
{
    int rc = kc_backend_for_url(backend, &endpoint->address, config->cluster_url);
    return rc < 0 ? kc_fail(rc, "cluster.url: %s", kc_error_message())
                  : kc_endpoint_init(endpoint, config);
}

static void check_secret(struct kc_config *config, const char *setting, const char *path,
                         bool changed)
{
    if (kc_secret_has_stray_space(path))
        kc_config_warn(config, "%s: %s starts or ends with a space, which is part of the secret",
                       setting, path);
    if (changed)
        kc_config_warn(config, "%s holds another secret, which needs a restart", setting);
}

static void check_certificate(struct kc_config *config, const char *setting, bool unused,
                              bool changed)
{
    if (unused)
        kc_config_warn(config, "%s is not used, as cluster.url is not rediss:// or s3://", setting);
    else if (changed)
        kc_config_warn(config, "%s holds another certificate, which needs a restart", setting);
}

int kc_remote_check(struct kc_config *config, const struct kc_endpoint *running)
{
    if (!names_tier(config))
        return 0;
    const struct kc_backend *backend;
    struct kc_endpoint endpoint = {0};
    int rc = read_named_tier(&backend, &endpoint, config);
    SSL_CTX_free(endpoint.tls);
    if (rc < 0)
        return rc;
    check_secret(config, "cluster.key_file", config->cluster_key_file,
                 running && !running->lacks_key && !endpoint.lacks_key &&
                     memcmp(&running->keys, &endpoint.keys, sizeof(endpoint.keys)) != 0);
    check_secret(config, "cluster.second_key_file", config->cluster_second_key_file,
                 running && *config->cluster_second_key_file &&
                     memcmp(&running->second_keys, &endpoint.second_keys, sizeof(endpoint.keys)) !=
                         0);
    check_secret(config, "cluster.password_file", config->cluster_password_file,
                 running && *config->cluster_password_file &&
                     strcmp(running->address.password, endpoint.address.password) != 0);
    if (*endpoint.address.bucket) /* its connections read the certificates anew */
        return 0;
    check_certificate(config, "cluster.ca_file", *config->cluster_ca_file && !endpoint.address.tls,
                      running && !kc_digest_equal(&running->ca_file, &endpoint.ca_file));
    check_certificate(config, "cluster.cert_file",
                      *config->cluster_cert_file && !endpoint.address.tls,
                      running && !kc_digest_equal(&running->cert_file, &endpoint.cert_file));
    return 0;
}

void kc_remote_wipe_unused_variables(const struct kc_config *config)
{
    const struct kc_backend *backend;
    struct kc_address address;
    if (kc_backend_for_url(&backend, &address, config->cluster_url) == 0 && *address.bucket)
        return;
    for (char **entry = environ; *entry; entry++)
        if (kc_is_bucket_variable(*entry))
            explicit_bzero(*entry, strlen(*entry));
}

/* Leaves `*backend` NULL if there is to be no tier. */
static int choose_backend(const struct kc_backend **backend, struct kc_endpoint *endpoint,
                          const struct kc_config *config)
{
    if (names_tier(config))
        return read_named_tier(backend, endpoint, config);
    if (*config->cluster_url || !*config->cluster_home)
        return 0;

    /* Nobody asked for the tier in the home folder, so its failure is no reason not to start. */
    kc_address_set_folder(&endpoint->address, config->cluster_home);
    endpoint->in_home = true;
    if (kc_endpoint_init(endpoint, config) == 0 && kc_endpoint_make_key(endpoint) == 0)
        *backend = &kc_folder_backend;
    else
        kc_log(LOG_WARNING, "builds stay on this node: %s", kc_error_message());
    return 0;
}

int kc_remote_open(struct kc_tier **out, struct kc_catalog *catalog)
{
    static struct kc_endpoint endpoint;
    static struct kc_tier tier = {.endpoint = &endpoint};
    int rc = choose_backend(&tier.backend, &endpoint, catalog->config);
    if (rc == 0 && tier.backend)
        rc = kc_dispatcher_new(&tier.dispatcher, catalog->loop, tier.backend, &endpoint);
    if (rc < 0 || !tier.backend)
        return rc;

    /* A random start lets many daemons that each write little sweep as often as one busy one. */
    uv_random(NULL, NULL, &tier.unswept_bytes, sizeof(tier.unswept_bytes), 0, NULL);
    tier.unswept_bytes %= endpoint.max_size / KC_SWEEPS_PER_SIZE;
    kc_list_init(&tier.background_fetches);
    tier.catalog = catalog;
    catalog->built = send_built;
    catalog->built_context = *out = &tier;
    return 0;
}

void kc_remote_close(struct kc_tier *tier)
{
    if (!tier)
        return;
    tier->catalog->built = NULL;
    kc_dispatcher_close(tier->dispatcher);
    kc_remote_lookups_end(tier);
}

bool kc_remote_is_idle(const struct kc_tier *tier)
{
    return !tier || (tier->lookups.count == 0 && kc_dispatcher_is_idle(tier->dispatcher));
}
