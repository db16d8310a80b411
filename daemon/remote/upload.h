/* Sending an entry to the tier. No build waits for it. */
#pragma once

#include "daemon/remote/tier.h"

typedef void kc_sent_fn(void *context, int rc);

/* Sends an entry and pins it. Unless this fails at once, the loop later calls `sent`, if any. */
int kc_tier_send(struct kc_tier *tier, const struct kc_packed_entry *packed, uint64_t pin_ms,
                 kc_sent_fn *sent, void *context);
