/* UNCACHED: a build went past the cache. */
#pragma once

#include "daemon/server/rpc.h"

/* Counts it and answers at once. Its reason reaches the history later. */
int kc_uncached_count(struct kc_caller *caller, struct kc_span fields);
