#include "client/lib/core/value.h"

#include "client/lib/core/lease.h"
#include "client/lib/core/record.h"
#include "common/base/error.h"

int kc_value_get(const struct kc_request *request, struct kc_result **out)
{
    struct kc_recording recording;
    kc_recording_begin_recipe(&recording, request);
    struct kc_lease *none = NULL;
    int rc = kc_lease_claim(request, true, out, &none);
    kc_recording_end_recipe(&recording, rc == 0);
    return rc;
}

int kc_value_put(const struct kc_request *request, struct kc_span value, uint64_t cost_ms,
                 struct kc_result **out)
{
    KC_CLEANUP(kc_lease_freep) struct kc_lease *lease = NULL;
    int rc = kc_lease_new_unclaimed(&lease, request);
    if (rc < 0 || (rc = kc_lease_add_part(lease, "value", value.data, value.size)) < 0)
        return rc;
    lease->started_ms -= cost_ms;
    return kc_lease_publish(lease, "", out);
}
