/*
 * A build by the client. The lease only keeps others waiting: a PUBLISH stands by itself, so it is
 * also good after the lease was lost or the daemon has restarted.
 */
#pragma once

#include "daemon/lookup/builder.h"

/*
 * Grants the lease, unless the query is a PUBLISH. The query of a later PUBLISH may step it. A
 * build with `shares` of memory reports its use.
 */
int kc_lease_start(struct kc_builder **out, struct kc_query *query, uint64_t shares);
