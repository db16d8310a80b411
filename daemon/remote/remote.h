/* Opening and closing the cluster tier. Entries go there once built, and come back on a miss. */
#pragma once

#include "daemon/remote/tier.h"

/* Opens the one tier of the process, if the settings name any. The catalog sends it new entries. */
int kc_remote_open(struct kc_tier **out, struct kc_catalog *catalog);

/*
 * Refuses what kc_remote_open() would, and adds to the settings' warnings. It reads files, and
 * makes none. `running` is the endpoint in use, or NULL.
 */
int kc_remote_check(struct kc_config *config, const struct kc_endpoint *running);

/* Unless the tier is a bucket, the daemon keeps no credentials for one. Call it before any thread.
 */
void kc_remote_wipe_unused_variables(const struct kc_config *config);

/* Call it once the lookups are gone, and before the store is closed. Takes NULL. */
void kc_remote_close(struct kc_tier *tier);

/* Whether all has been sent, and every lease given back. Takes NULL. */
bool kc_remote_is_idle(const struct kc_tier *tier);
