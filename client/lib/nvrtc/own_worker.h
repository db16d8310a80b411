/* Compiling with an NVRTC that a shared daemon does not have, and must not load. */
#pragma once

#include "client/lib/nvrtc/source.h"

/* Runs the daemon's worker program as this user. `terms` are the fields of LEASE. */
int kc_own_worker_build(struct kc_source *source, struct kc_span terms, struct kc_result **out);
