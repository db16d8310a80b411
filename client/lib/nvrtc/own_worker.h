/* Compiling with an NVRTC that a shared daemon does not have, and must not load. */
#pragma once

#include "client/lib/core/call.h"

/* Runs the daemon's worker program as this user. `terms` are the fields of LEASE. */
int kc_own_worker_build(struct kc_call *call, struct kc_span terms, struct kc_result **out);
