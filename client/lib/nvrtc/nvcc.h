/* Building with nvcc, in the caller and under a lease, what NVRTC cannot take. */
#pragma once

#include "client/lib/nvrtc/source.h"

/* The path is empty if there is none. */
struct kc_nvcc {
    struct kc_buffer path;
    struct kc_buffer environment; /* TEXT fields: all that it gets, so none counts unnoticed */
};

/* KERNCACHE_NVCC, else the one beside the source's NVRTC, else the environment's. */
void kc_nvcc_find(struct kc_nvcc *out, const struct kc_source *source);
void kc_nvcc_deinit(struct kc_nvcc *nvcc);

/* Builds the source. With `no_build`, a miss is KC_ENOENT. */
int kc_nvcc_compile(const struct kc_nvcc *nvcc, const struct kc_source *source, bool no_build,
                    struct kc_result **out);
