/* Builds a hit of NVRTC again, in a worker of this process's own, since the daemon would not. */
#pragma once

#include "client/lib/nvrtc/source.h"

/* The source's call has the hit, which is the result where it cannot be built here. */
int kc_recheck_source(struct kc_source *source, struct kc_result **out);
