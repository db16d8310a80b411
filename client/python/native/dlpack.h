/* Reads arrays through DLPack's C exchange API, at a fraction of the cost of their methods. */
#pragma once

#include "native.h"

#include <stdbool.h>

struct kc_py_exchange_api;

struct kc_py_array {
    void *address;
    int64_t size; /* in elements */
    /* DLPack's codes, to be compared only. */
    int64_t device;
    uint32_t dtype;
    int dimensions;
    const int64_t *shape; /* borrowed from the array */
};

/* NULL unless it is the capsule of a version that can be used. The API lasts for good. */
const struct kc_py_exchange_api *kc_py_exchange_api(PyObject *capsule);

/* False, with no exception, for all but a contiguous array of that API's library. */
bool kc_py_read_array(const struct kc_py_exchange_api *api, PyObject *array,
                      struct kc_py_array *out);
