#include "driver.h"

#include "client/lib/gpu/driver.h"

enum {
    CUDA_ERROR_INVALID_VALUE = 1,
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
};

/* Guarded by the GIL. The driver is NULL until it has been initialised. */
static const struct kc_driver *driver;
static struct context {
    void *handle;
    unsigned long long id;
} primary_contexts[KC_PY_MAX_DEVICES];

static int check(int status, const char *doing)
{
    if (status == 0)
        return 0;

    const char *reason = NULL;
    driver->cuGetErrorString(status, &reason);
    char message[512];
    PyOS_snprintf(message, sizeof(message), "cannot %s: %s (CUDA error %d)", doing,
                  reason ? reason : "unknown error", status);
    kc_py_raise(KC_ECUDA, message);
    return -1;
}

static int open_driver(void)
{
    if (driver)
        return 0;
    int rc = kc_driver_open(&driver);
    if (rc < 0) {
        kc_py_raise(rc, kc_error_message());
        return -1;
    }
    if ((rc = check(driver->cuInit(0), "start the CUDA driver")) < 0)
        driver = NULL;
    return rc;
}

static void leave_device(const bool *pushed)
{
    void *context;
    if (*pushed)
        driver->cuCtxPopCurrent_v2(&context);
}

#define LEAVE_DEVICE __attribute__((cleanup(leave_device)))

static bool is_alive(const struct context *context)
{
    unsigned long long id;
    return context->handle &&
           (!driver->cuCtxGetId ||
            (driver->cuCtxGetId(context->handle, &id) == 0 && id == context->id));
}

/* The one that PyTorch and CuPy use, started anew after a reset. Returns NULL having raised. */
static const struct context *primary_context(int device)
{
    if (device < 0 || device >= KC_PY_MAX_DEVICES) {
        PyErr_Format(PyExc_ValueError, "there is no GPU %d", device);
        return NULL;
    }
    if (!is_alive(&primary_contexts[device])) {
        struct context fresh = {0};
        if (open_driver() < 0 ||
            check(driver->cuDevicePrimaryCtxRetain(&fresh.handle, device), "open the GPU") < 0 ||
            (driver->cuCtxGetId &&
             check(driver->cuCtxGetId(fresh.handle, &fresh.id), "open the GPU") < 0))
            return NULL;
        primary_contexts[device] = fresh;
    }
    return &primary_contexts[device];
}

static int enter_device(int device, bool *pushed)
{
    const struct context *primary = primary_context(device);
    if (!primary)
        return -1;

    void *current = NULL;
    if (driver->cuCtxGetCurrent(&current) == 0 && current == primary->handle)
        return 0;
    *pushed = check(driver->cuCtxPushCurrent_v2(primary->handle), "select the GPU") == 0;
    return *pushed ? 0 : -1;
}

int kc_py_context_id(int device, unsigned long long *id)
{
    const struct context *primary = primary_context(device);
    if (!primary)
        return -1;
    *id = primary->id;
    return 0;
}

int kc_py_current_device(int *device)
{
    if (open_driver() < 0)
        return -1;
    if (driver->cuCtxGetDevice(device) != 0)
        *device = 0;
    return 0;
}

/* Past 48 KiB in all, a function has to opt in. */
static int allow_shared_memory(void *function, int bytes)
{
    const int attribute = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    int limit;
    if (bytes == 0 ||
        (driver->cuFuncGetAttribute(&limit, attribute, function) == 0 && bytes <= limit))
        return 0;
    return check(driver->cuFuncSetAttribute(function, attribute, bytes),
                 "give the kernel that much shared memory");
}

int kc_py_launch(const struct kc_py_launch *launch)
{
    LEAVE_DEVICE bool pushed = false;
    if (enter_device(launch->device, &pushed) < 0 ||
        allow_shared_memory(launch->function, (int)launch->shared_bytes) < 0)
        return -1;

    /* A launch blocks while the stream's queue is full. */
    PyThreadState *thread = PyEval_SaveThread();
    int status =
        driver->cuLaunchKernel(launch->function, launch->grid[0], launch->grid[1], launch->grid[2],
                               launch->block[0], launch->block[1], launch->block[2],
                               launch->shared_bytes, launch->stream, launch->arguments, NULL);
    PyEval_RestoreThread(thread);

    if (status != CUDA_ERROR_INVALID_VALUE)
        return check(status, "launch the kernel");
    char doing[160];
    PyOS_snprintf(doing, sizeof(doing), "launch a grid of (%u, %u, %u) with blocks of (%u, %u, %u)",
                  launch->grid[0], launch->grid[1], launch->grid[2], launch->block[0],
                  launch->block[1], launch->block[2]);
    return check(status, doing);
}

static PyObject *current_device(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments))
{
    int device;
    return kc_py_current_device(&device) < 0 ? NULL : PyLong_FromLong(device);
}

static PyObject *context_id(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int device;
    unsigned long long id;
    if (!PyArg_ParseTuple(arguments, "i", &device) || kc_py_context_id(device, &id) < 0)
        return NULL;
    return PyLong_FromUnsignedLongLong(id);
}

static PyObject *load_module(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int device;
    const char *code;
    Py_ssize_t size;
    LEAVE_DEVICE bool pushed = false;
    if (!PyArg_ParseTuple(arguments, "iy#", &device, &code, &size) ||
        enter_device(device, &pushed) < 0)
        return NULL;

    void *handle;
    PyThreadState *thread = PyEval_SaveThread();
    int status = driver->cuModuleLoadData(&handle, code);
    PyEval_RestoreThread(thread);
    return check(status, "load the code") < 0 ? NULL : PyLong_FromVoidPtr(handle);
}

static PyObject *parameter_sizes(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int device;
    PyObject *handle;
    LEAVE_DEVICE bool pushed = false;
    if (!PyArg_ParseTuple(arguments, "iO!", &device, &PyLong_Type, &handle) ||
        enter_device(device, &pushed) < 0)
        return NULL;
    if (!driver->cuFuncGetParamInfo)
        Py_RETURN_NONE;

    void *function = PyLong_AsVoidPtr(handle);
    PyObject *sizes = PyList_New(0);
    size_t offset;
    size_t size;
    for (size_t i = 0; sizes && driver->cuFuncGetParamInfo(function, i, &offset, &size) == 0; i++) {
        KC_PY_OWNED number = PyLong_FromSize_t(size);
        if (!number || PyList_Append(sizes, number) < 0)
            Py_CLEAR(sizes);
    }
    return sizes;
}

static PyObject *find_function(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int device;
    PyObject *handle;
    const char *symbol;
    LEAVE_DEVICE bool pushed = false;
    if (!PyArg_ParseTuple(arguments, "iO!s", &device, &PyLong_Type, &handle, &symbol) ||
        enter_device(device, &pushed) < 0)
        return NULL;

    void *function;
    if (check(driver->cuModuleGetFunction(&function, PyLong_AsVoidPtr(handle), symbol),
              "find the kernel") < 0)
        return NULL;
    return PyLong_FromVoidPtr(function);
}

static PyMethodDef functions[] = {
    {"current_device", current_device, METH_NOARGS, NULL},
    {"context_id", context_id, METH_VARARGS, NULL},
    {"load_module", load_module, METH_VARARGS, NULL},
    {"find_function", find_function, METH_VARARGS, NULL},
    {"parameter_sizes", parameter_sizes, METH_VARARGS, NULL},
    {0},
};

int kc_py_add_driver(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
