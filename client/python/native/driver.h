/* Loading and launching kernels in the primary context of a device. */
#pragma once

#include "native.h"

#include <stdbool.h>

#define KC_PY_MAX_DEVICES 64

struct kc_py_launch {
    void *function;
    int device;
    unsigned grid[3];
    unsigned block[3];
    unsigned shared_bytes;
    void *stream;
    void **arguments;
};

/* These return 0, or -1 having raised. */
int kc_py_current_device(int *device);
int kc_py_launch(const struct kc_py_launch *launch);

/* Likewise. A reset of the device changes the id, except with drivers before CUDA 12. */
int kc_py_context_id(int device, unsigned long long *id);
