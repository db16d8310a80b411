#include "dlpack.h"

#define MAX_DESCRIPTION_WORDS 128
#define WIDEST_ACCESS_BYTES 16

/* The layouts of DLPack's major version 1. */
#define DLPACK_MAJOR 1

struct dl_tensor {
    char *data;
    int64_t device; /* its type and its number */
    int32_t dimensions;
    uint32_t dtype; /* its code, bits and lanes */
    const int64_t *shape;
    const int64_t *strides;
    uint64_t byte_offset;
};

struct kc_py_exchange_api {
    uint32_t major, minor;
    void *previous;
    void *owning_functions[3];
    int (*view)(void *array, struct dl_tensor *out); /* may be NULL */
};

const struct kc_py_exchange_api *kc_py_exchange_api(PyObject *capsule)
{
    const char *name = "dlpack_exchange_api";
    const struct kc_py_exchange_api *api =
        PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : NULL;
    return api && api->major == DLPACK_MAJOR && api->view ? api : NULL;
}

bool kc_py_read_array(const struct kc_py_exchange_api *api, PyObject *array,
                      struct kc_py_array *out)
{
    struct dl_tensor tensor;
    if (api->view(array, &tensor) != 0) {
        PyErr_Clear(); /* the caller takes a closer look, and words the refusal */
        return false;
    }
    int64_t size = 1;
    for (int i = tensor.dimensions - 1; i >= 0; i--) {
        if (tensor.shape[i] != 1 && tensor.strides[i] != size)
            return false;
        size *= tensor.shape[i];
    }
    *out = (struct kc_py_array){
        .address = tensor.data + tensor.byte_offset,
        .size = size,
        .device = tensor.device,
        .dtype = tensor.dtype,
        .dimensions = tensor.dimensions,
        .shape = tensor.shape,
    };
    return true;
}

static bool read_all(const struct kc_py_exchange_api *api, PyObject *arrays, void **addresses,
                     int64_t *sizes)
{
    struct kc_py_array first = {0};
    for (Py_ssize_t i = 0, count = PyTuple_Size(arrays); i < count; i++) {
        struct kc_py_array array;
        if (!kc_py_read_array(api, PyTuple_GetItem(arrays, i), &array))
            return false;
        if (i == 0)
            first = array;
        if (array.device != first.device || array.dtype != first.dtype)
            return false;
        addresses[i] = array.address;
        sizes[i] = array.size;
    }
    return true;
}

static PyObject *addresses_and_sizes(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *capsule;
    PyObject *sequence;
    if (!PyArg_ParseTuple(arguments, "OO", &capsule, &sequence))
        return NULL;
    const struct kc_py_exchange_api *api = kc_py_exchange_api(capsule);
    if (!api)
        Py_RETURN_NONE;

    KC_PY_OWNED arrays = PySequence_Tuple(sequence);
    Py_ssize_t bytes = arrays ? PyTuple_Size(arrays) * (Py_ssize_t)sizeof(int64_t) : 0;
    KC_PY_OWNED addresses = arrays ? PyBytes_FromStringAndSize(NULL, bytes) : NULL;
    KC_PY_OWNED sizes = addresses ? PyBytes_FromStringAndSize(NULL, bytes) : NULL;
    if (!sizes)
        return NULL;
    if (!read_all(api, arrays, (void *)PyBytes_AsString(addresses),
                  (void *)PyBytes_AsString(sizes)))
        Py_RETURN_NONE;
    return PyTuple_Pack(2, addresses, sizes);
}

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *capsule;
    PyObject *arrays;
    if (!PyArg_ParseTuple(arguments, "OO!", &capsule, &PyTuple_Type, &arrays))
        return NULL;
    const struct kc_py_exchange_api *api = kc_py_exchange_api(capsule);

    int64_t words[MAX_DESCRIPTION_WORDS];
    Py_ssize_t used = 0;
    for (Py_ssize_t i = 0; i < PyTuple_Size(arrays); i++) {
        PyObject *value = PyTuple_GetItem(arrays, i);
        struct kc_py_array array = {0};
        if (!api || (value != Py_None && !kc_py_read_array(api, value, &array)) ||
            used + 4 + array.dimensions > MAX_DESCRIPTION_WORDS)
            Py_RETURN_NONE;
        words[used++] = array.device;
        words[used++] = array.dtype;
        words[used++] = (intptr_t)array.address % WIDEST_ACCESS_BYTES;
        words[used++] = array.dimensions;
        for (int dimension = 0; dimension < array.dimensions; dimension++)
            words[used++] = array.shape[dimension];
    }
    return PyBytes_FromStringAndSize((const char *)words, used * (Py_ssize_t)sizeof(*words));
}

int kc_py_add_dlpack(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"addresses_and_sizes", addresses_and_sizes, METH_VARARGS, NULL},
        {"describe", describe, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
