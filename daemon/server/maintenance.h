/* What the daemon writes to the store by itself, away from the path of a request. */
#pragma once

#include "daemon/server/server.h"

struct kc_store_limits kc_chores_store_limits(const struct kc_config *config);

/* Before the store's thread starts. */
void kc_chores_restore_memo(struct kc_server *server);

/* Has the store keep to the configured limits, evicting if it must. */
void kc_chores_apply_limits(struct kc_server *server);

/* Writes out the uses and the file digests that have gathered. */
void kc_chores_do(struct kc_server *server);
