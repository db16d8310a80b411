/* Building with nvcc, in the caller and under a lease, what NVRTC cannot take. */
#pragma once

#include "client/lib/core/call.h"

/* The path is empty if there is none. */
struct kc_nvcc {
    struct kc_buffer path;
    struct kc_buffer environment; /* TEXT fields: all that it gets, so none counts unnoticed */
};

/* KERNCACHE_NVCC, else the one beside the call's NVRTC, else the environment's. */
void kc_nvcc_find(struct kc_nvcc *out, const struct kc_call *call);
void kc_nvcc_deinit(struct kc_nvcc *nvcc);

/* Builds the source of `call`. With `no_build`, a miss is KC_ENOENT. */
int kc_nvcc_compile(const struct kc_nvcc *nvcc, const struct kc_call *call, bool no_build,
                    struct kc_result **out);
