#include "daemon/remote/remote.h"

#include <strings.h>

#include "common/base/error.h"
#include "daemon/base/log.h"
#include "daemon/remote/backends.h"
#include "daemon/remote/folder.h"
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

/* Leaves the endpoint NULL if there is to be no tier. */
static int find_endpoint(struct kc_tier *tier, const struct kc_config *config)
{
    struct kc_address address = {0};
    if (strcasecmp(config->cluster_url, "none") == 0)
        return 0;
    if (*config->cluster_url) {
        int rc = kc_backend_for_url(&tier->backend, &address, config->cluster_url);
        return rc < 0 ? kc_fail(rc, "cluster.url: %s", kc_error_message())
                      : kc_endpoint_new(&tier->endpoint, &address, config);
    }

    /* Nobody asked for the tier in the home folder, so its failure is no reason not to start. */
    tier->backend = &kc_folder_backend;
    kc_address_set_folder(&address, config->cluster_home);
    if (*config->cluster_home && kc_endpoint_new(&tier->endpoint, &address, config) < 0)
        kc_log(LOG_WARNING, "builds stay on this node: %s", kc_error_message());
    return 0;
}

int kc_remote_open(struct kc_tier **out, struct kc_catalog *catalog)
{
    *out = NULL;
    KC_CLEANUP(kc_freep) struct kc_tier *tier = calloc(1, sizeof(*tier));
    int rc = tier ? find_endpoint(tier, catalog->config) : kc_fail_memory();
    if (rc < 0 || !tier->endpoint)
        return rc;
    rc = kc_dispatcher_new(&tier->dispatcher, catalog->loop, tier->backend, tier->endpoint);
    if (rc < 0) {
        kc_endpoint_unref(tier->endpoint);
        return rc;
    }

    /* A random start lets many daemons that each write little sweep as often as one busy one. */
    uv_random(NULL, NULL, &tier->unswept_bytes, sizeof(tier->unswept_bytes), 0, NULL);
    tier->unswept_bytes %= tier->endpoint->max_size / KC_SWEEPS_PER_SIZE;
    tier->catalog = catalog;
    catalog->built = send_built;
    catalog->built_context = tier;
    *out = KC_TAKE(tier);
    return 0;
}

void kc_remote_close(struct kc_tier *tier)
{
    if (!tier)
        return;
    tier->catalog->built = NULL;
    kc_dispatcher_close(tier->dispatcher);
    kc_remote_lookups_end(tier);
    kc_endpoint_unref(tier->endpoint);
    free(tier);
}

bool kc_remote_is_idle(const struct kc_tier *tier)
{
    return !tier || (tier->lookups.count == 0 && kc_dispatcher_is_idle(tier->dispatcher));
}
