/* Before a report: looks for toolchains and probes the tier, so that it tells of the present. */
#pragma once

#include "daemon/server/rpc.h"

/* Starts the caller's next RPC, as kc_commands_dispatch() does. */
typedef int kc_refreshed_fn(struct kc_caller *caller, bool tier_is_silent);

/* An RPC that hands over to `next` once both have ended, or after a few seconds. */
int kc_refresh_start(struct kc_caller *caller, kc_refreshed_fn *next);
