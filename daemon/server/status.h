/* What the daemon has in memory, in JSON, as far as a user may see it. NULL when out of memory. */
#pragma once

#include <jansson.h>

#include "daemon/lookup/services.h"

json_t *kc_status_stats(struct kc_services *services, const struct kc_user *viewer,
                        bool tier_is_silent);
json_t *kc_status_lookups(struct kc_services *services, const struct kc_user *viewer);
