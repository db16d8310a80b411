/* What the daemon writes to the store by itself, away from the path of a request. */
#pragma once

#include "daemon/cache/catalog.h"
#include "daemon/cache/memo.h"

struct kc_store_limits kc_maintenance_store_limits(const struct kc_config *config);

/* Before the store's thread starts. */
void kc_maintenance_restore_memo(struct kc_db *db, struct kc_memo *memo);

/* Has the store keep to the configured limits, evicting if it must. */
void kc_maintenance_apply_limits(struct kc_store *store, const struct kc_config *config);

/* Has an idle store notice that its files were deleted, or that others have filled its disk. */
void kc_maintenance_watch_disk(struct kc_store *store);

/* Writes out the uses and the file digests that have gathered. */
void kc_maintenance_flush(struct kc_catalog *catalog, struct kc_memo *memo);
