#pragma once

#include "client/lib/nvrtc/source.h"

/*
 * Appends the nvcc that the request names, else KERNCACHE_NVCC, else the one beside the source's
 * NVRTC, else the environment's. It appends nothing if there is none.
 */
void kc_nvcc_find(struct kc_buffer *out, const struct kc_source *source);
