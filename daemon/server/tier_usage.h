/* TIER: measuring the cluster tier, or purging it. Both walk all of it. */
#pragma once

#include "daemon/server/rpc.h"

int kc_tier_usage_start(struct kc_caller *caller, struct kc_span fields);
