/* A build by the daemon. It saw every input, so the entry serves everyone who has the same. */
#pragma once

#include "daemon/lookup/builder.h"

/* Queues for a slot. The query's toolchain must be usable, and the query must outlive the build. */
int kc_worker_build_start(struct kc_builder **out, struct kc_query *query);
