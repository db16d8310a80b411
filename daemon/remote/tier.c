#include "daemon/remote/tier.h"

#include "daemon/base/errors.h"
#include "daemon/base/log.h"

#define SLOWEST_BYTES_PER_MS (8 << 10)

void kc_tier_record_failure(struct kc_tier *tier, int rc)
{
    const char *message = kc_error_text(rc);
    if (kc_now_ms() >= tier->quiet_until_ms && rc != KC_ENOENT &&
        !kc_dispatcher_outage(tier->dispatcher)) {
        kc_log(LOG_WARNING, "the cluster tier %s failed: %s", tier->endpoint->address.shown,
               message);
        tier->quiet_until_ms = kc_now_ms() + KC_MINUTE_MS;
    }
    snprintf(tier->trouble, sizeof(tier->trouble), "%s", message);
    tier->counters.failures++;
}

uint64_t kc_tier_time_limit_ms(const struct kc_tier *tier, uint64_t bytes)
{
    return 2 * tier->endpoint->timeout_ms + bytes / SLOWEST_BYTES_PER_MS;
}
