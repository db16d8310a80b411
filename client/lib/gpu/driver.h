/* The few calls of the CUDA driver that the library makes. It is opened at run time. */
#pragma once

#include <stdbool.h>

/* Each gives a CUresult. */
struct kc_driver {
    int (*init)(unsigned flags);
    int (*version)(int *out);
    int (*error_name)(int result, const char **out);
    int (*device_count)(int *out);
    int (*device)(int *out, int ordinal);
    int (*attribute)(int *out, int attribute, int device);
    int (*retain_primary_context)(void **out, int device);
    int (*current_context)(void **out);
    int (*set_context)(void *context);
    int (*context_device)(int *out);
    int (*load_module)(void **out, const void *image);
    int (*module_function)(void **out, void *module, const char *name);
    int (*context_id)(void *context, unsigned long long *out); /* NULL before CUDA 12 */
};

/* NULL if there is none or, without `may_load`, if the process has not loaded it. */
const struct kc_driver *kc_driver_get(bool may_load);

/* The device's architecture number, or 0. */
unsigned kc_driver_arch(const struct kc_driver *driver, int device);
