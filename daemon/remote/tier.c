#include "daemon/remote/tier.h"

#include "common/base/error.h"
#include "daemon/base/log.h"
#include "daemon/remote/folder.h"
#include "daemon/remote/remote_lookup.h"

#define SLOWEST_BYTES_PER_MS (8 << 10)

static void sent_built(void *inquiry, int rc)
{
    (void)rc;
    kc_inquiry_leave(inquiry);
}

/* The lease lasts until the entry is there for those who wait. */
static void send_built(void *context, const struct kc_parcel *parcel)
{
    struct kc_tier *tier = context;
    struct kc_inquiry *inquiry = kc_inquiry_join(tier, &parcel->label);
    int rc = kc_tier_send(tier, parcel, 0, sent_built, inquiry);
    if (rc < 0) {
        kc_tier_note_failure(tier, rc);
        kc_inquiry_leave(inquiry);
    }
}

static int open_site(struct kc_site **out, const struct kc_config *config)
{
    if (*config->cluster_url)
        return strcasecmp(config->cluster_url, "none") == 0 ? 0 : kc_site_new(out, config);

    /* Nobody asked for this one, so it is no reason not to start. */
    if (*config->cluster_home && kc_site_new(out, config) < 0)
        kc_log(LOG_WARNING, "builds stay on this node: %s", kc_error_message());
    return 0;
}

int kc_tier_new(struct kc_tier **out, struct kc_catalog *catalog)
{
    KC_CLEANUP(kc_site_freep) struct kc_site *site = NULL;
    int rc = open_site(&site, catalog->config);
    if (rc < 0 || !site) {
        *out = NULL;
        return rc;
    }
    KC_CLEANUP(kc_freep) struct kc_tier *tier = calloc(1, sizeof(*tier));
    if (!tier)
        return kc_fail_memory();
    tier->catalog = catalog;
    tier->site = site;

    /* From a random start, daemons that each write little still sweep as often between them. */
    uv_random(NULL, NULL, &tier->unswept_bytes, sizeof(tier->unswept_bytes), 0, NULL);
    tier->unswept_bytes %= site->max_size / KC_SWEEPS_PER_SIZE;

    rc = kc_crew_new(&tier->crew, catalog->loop, KC_TAKE(site));
    if (rc < 0)
        return rc;
    catalog->built = send_built;
    catalog->built_context = tier;
    *out = KC_TAKE(tier);
    return 0;
}

void kc_tier_close(struct kc_tier *tier)
{
    if (!tier)
        return;
    tier->catalog->built = NULL;
    kc_crew_close(tier->crew);
    kc_inquiries_end(tier);
    free(tier);
}

bool kc_tier_is_idle(const struct kc_tier *tier)
{
    return !tier || (tier->inquiries.count == 0 && kc_crew_is_idle(tier->crew));
}

void kc_tier_note_failure(struct kc_tier *tier, int rc)
{
    const char *message = kc_error_message();
    if (kc_now_ms() >= tier->quiet_until_ms && rc != KC_ENOENT && !kc_crew_outage(tier->crew)) {
        kc_log(LOG_WARNING, "the cluster tier %s failed: %s", tier->site->address.shown, message);
        tier->quiet_until_ms = kc_now_ms() + KC_MINUTE_MS;
    }
    snprintf(tier->trouble, sizeof(tier->trouble), "%s", message);
    tier->counters.failures++;
}

uint64_t kc_tier_patience_ms(const struct kc_tier *tier, uint64_t bytes)
{
    return 2 * tier->site->timeout_ms + bytes / SLOWEST_BYTES_PER_MS;
}
