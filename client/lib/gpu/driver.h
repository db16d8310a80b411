/* The calls of the CUDA driver that the library and the Python package make, found at run time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* X(name, parameters...). Each gives a CUresult. */
#define KC_DRIVER_CALLS(X)                                                                         \
    X(cuInit, unsigned)                                                                            \
    X(cuDriverGetVersion, int *)                                                                   \
    X(cuGetErrorName, int, const char **)                                                          \
    X(cuGetErrorString, int, const char **)                                                        \
    X(cuDeviceGetCount, int *)                                                                     \
    X(cuDeviceGet, int *, int)                                                                     \
    X(cuDeviceGetAttribute, int *, int, int)                                                       \
    X(cuDevicePrimaryCtxRetain, void **, int)                                                      \
    X(cuCtxGetCurrent, void **)                                                                    \
    X(cuCtxSetCurrent, void *)                                                                     \
    X(cuCtxGetDevice, int *)                                                                       \
    X(cuCtxPushCurrent_v2, void *)                                                                 \
    X(cuCtxPopCurrent_v2, void **)                                                                 \
    X(cuModuleLoadData, void **, const void *)                                                     \
    X(cuModuleGetFunction, void **, void *, const char *)                                          \
    X(cuFuncGetAttribute, int *, int, void *)                                                      \
    X(cuFuncSetAttribute, void *, int, int)                                                        \
    X(cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,          \
      unsigned, void *, void **, void **)

struct kc_driver {
#define KC_MEMBER(name, ...) int (*name)(__VA_ARGS__); // NOLINT(bugprone-macro-parentheses)
    KC_DRIVER_CALLS(KC_MEMBER)
#undef KC_MEMBER
    int (*cuCtxGetId)(void *, unsigned long long *);               /* NULL before CUDA 12 */
    int (*cuFuncGetParamInfo)(void *, size_t, size_t *, size_t *); /* NULL before CUDA 12.4 */
};

/* NULL if there is none or, without `may_load`, if the process has not loaded it. */
const struct kc_driver *kc_driver_get(bool may_load);

/* For callers that cannot do without it: KC_ECUDA gives the dynamic linker's reason. */
int kc_driver_open(const struct kc_driver **out);

/* The device's architecture number, or 0. */
unsigned kc_driver_arch(const struct kc_driver *driver, int device);
