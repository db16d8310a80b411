/* Building with nvcc, in the caller and under a lease, what NVRTC cannot take. */
#pragma once

#include "client/lib/nvrtc/source.h"

/* Builds the source with the nvcc at this path. With `no_build`, a miss is KC_ENOENT. */
int kc_nvcc_compile(const char *nvcc, const struct kc_source *source, bool no_build,
                    struct kc_result **out);
