/*
 * The base of kerncache.Kernel: a launch that runs no Python code as long as its arguments are
 * plain numbers, or arrays like those of the launch before. For anything else, and for the wording
 * of every refusal, it calls the subclass.
 */
#include "dlpack.h"
#include "driver.h"

#include <limits.h>
#include <math.h>

#define MAX_PARAMETERS 512
#define MAX_PARAMETER_BYTES 32764 /* CUDA's limit */

/* The indexes in the tuple kerncache._arrays.Library. */
enum library_field {
    ADDRESS,
    DEVICE,
    IS_CONTIGUOUS,
    DTYPE,
    CURRENT_STREAM,
    EXCHANGE_API
};

struct parameter {
    int kind; /* 'i'nteger, 'u'nsigned, 'f'loat, 'p'ointer, or '-' for all others */
    Py_ssize_t size;
    PyObject *admitted; /* (type, dtype, library) of the latest array that passed, or NULL */
    /* If its library has an exchange API: what that said of it, and its GPU. */
    const struct kc_py_exchange_api *api;
    struct kc_py_array latest;
    int latest_device;
};

struct launcher {
    PyObject ob_base;
    struct parameter *parameters; /* NULL before the first launch */
    Py_ssize_t count;
    struct loaded {
        void *function;
        unsigned long long context_id;
    } loaded[KC_PY_MAX_DEVICES];
};

static PyObject *retain(PyObject *object)
{
    Py_INCREF(object);
    return object;
}

static int read_number(PyObject *value, const char *name, long least, unsigned *out)
{
    long number = PyLong_AsLong(value);
    if (number == -1 && PyErr_Occurred()) {
        PyErr_Format(PyExc_TypeError, "%s takes integers, not %R", name, value);
        return -1;
    }
    if (number < least || number > INT_MAX) {
        PyErr_Format(PyExc_ValueError, "%s must be from %ld to %d, not %ld", name, least, INT_MAX,
                     number);
        return -1;
    }
    *out = (unsigned)number;
    return 0;
}

static int read_shape(PyObject *value, const char *name, unsigned shape[3])
{
    shape[1] = shape[2] = 1;
    if (!PyTuple_Check(value))
        return read_number(value, name, 1, &shape[0]);

    Py_ssize_t count = PyTuple_Size(value);
    if (count < 1 || count > 3) {
        PyErr_Format(PyExc_ValueError, "%s has one to three dimensions, not %R", name, value);
        return -1;
    }
    for (Py_ssize_t i = 0; i < count; i++)
        if (read_number(PyTuple_GetItem(value, i), name, 1, &shape[i]) < 0)
            return -1;
    return 0;
}

/* Leaves *stream borrowed, and NULL for the current one. */
static int read_options(PyObject *options, struct kc_py_launch *launch, PyObject **stream)
{
    PyObject *name;
    PyObject *value;
    for (Py_ssize_t position = 0; options && PyDict_Next(options, &position, &name, &value);) {
        if (PyUnicode_CompareWithASCIIString(name, "shared_memory") == 0) {
            if (read_number(value, "shared_memory", 0, &launch->shared_bytes) < 0)
                return -1;
        } else if (PyUnicode_CompareWithASCIIString(name, "stream") == 0) {
            *stream = value == Py_None ? NULL : value;
        } else if (PyUnicode_CompareWithASCIIString(name, "device") == 0) {
            if (value != Py_None &&
                read_number(value, "device", 0, (unsigned *)&launch->device) < 0)
                return -1;
        } else {
            PyErr_Format(PyExc_TypeError, "a launch has no option %R", name);
            return -1;
        }
    }
    return 0;
}

static int learn_parameters(struct launcher *self, PyObject *arguments, int device)
{
    KC_PY_OWNED layout = PyObject_CallMethod(&self->ob_base, "_layout", "Oi", arguments, device);
    Py_ssize_t count = layout ? PyList_Size(layout) : -1;
    if (count < 0)
        return -1;

    struct parameter parameters[MAX_PARAMETERS] = {0};
    Py_ssize_t total = 0;
    for (Py_ssize_t i = 0; i < count && i < MAX_PARAMETERS; i++) {
        struct parameter *parameter = &parameters[i];
        if (!PyArg_ParseTuple(PyList_GetItem(layout, i), "Cn", &parameter->kind, &parameter->size))
            return -1;
        total += parameter->size;
    }
    if (count > MAX_PARAMETERS || total > MAX_PARAMETER_BYTES) {
        PyErr_Format(PyExc_ValueError, "a kernel takes at most %d parameters and %d bytes",
                     MAX_PARAMETERS, MAX_PARAMETER_BYTES);
        return -1;
    }

    if (self->parameters)
        return 0; /* another thread was faster */
    self->parameters = PyMem_Malloc(count * sizeof(*parameters));
    if (!self->parameters) {
        PyErr_NoMemory();
        return -1;
    }
    memcpy(self->parameters, parameters, count * sizeof(*parameters));
    self->count = count;
    return 0;
}

static bool pack_integer(const struct parameter *parameter, PyObject *value, char *out)
{
    int overflow;
    long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
    bool is_signed = parameter->kind == 'i';
    long long excess = number >> Py_MIN(8 * parameter->size - is_signed, 63);
    if (overflow || !(excess == 0 || (is_signed && excess == -1)))
        return false;
    memcpy(out, &number, sizeof(number)); /* CUDA's hosts are little-endian */
    return true;
}

static bool pack_float(const struct parameter *parameter, double number, char *out)
{
    float single = (float)number;
    if (parameter->size == sizeof(number))
        memcpy(out, &number, sizeof(number));
    else if (isinf(single) && !isinf(number))
        return false;
    else
        memcpy(out, &single, sizeof(single));
    return true;
}

/* Returns false for whatever the subclass has to look at. */
static bool pack_plain(const struct parameter *parameter, PyObject *value, char *out)
{
    if (parameter->kind == 'f')
        return PyFloat_CheckExact(value) && pack_float(parameter, PyFloat_AsDouble(value), out);
    if (parameter->kind == 'i' || parameter->kind == 'u')
        return PyLong_CheckExact(value) && pack_integer(parameter, value, out);
    if (parameter->kind != 'p' || value != Py_None)
        return false;
    memset(out, 0, sizeof(void *));
    return true;
}

static PyObject *ask(PyObject *library, enum library_field function, PyObject *about)
{
    return PyObject_CallFunctionObjArgs(PyTuple_GetItem(library, function), about, NULL);
}

/* The library of an array whose type of element fits, or None for a value that is no array. */
static PyObject *admit_array(struct launcher *self, Py_ssize_t index, PyObject *value)
{
    PyObject **admitted = &self->parameters[index].admitted;
    KC_PY_OWNED known = *admitted;
    Py_XINCREF(known);
    if (known && PyTuple_GetItem(known, 0) == (PyObject *)Py_TYPE(value)) {
        PyObject *library = PyTuple_GetItem(known, 2);
        KC_PY_OWNED dtype = ask(library, DTYPE, value);
        if (!dtype)
            return NULL;
        if (dtype == PyTuple_GetItem(known, 1))
            return retain(library);
    }

    PyObject *verdict = PyObject_CallMethod(&self->ob_base, "_admit", "nO", index, value);
    if (!verdict || verdict == Py_None)
        return verdict;
    PyObject *library = retain(PyTuple_GetItem(verdict, 2));
    PyObject *previous = *admitted;
    *admitted = verdict;
    self->parameters[index].api = NULL;
    Py_XDECREF(previous);
    return library;
}

/* The first array chooses the device, unless the caller has. */
static int pack_array(struct launcher *self, Py_ssize_t index, PyObject *array, PyObject *library,
                      int *device, char *out)
{
    KC_PY_OWNED place = ask(library, DEVICE, array);
    KC_PY_OWNED contiguous = place ? ask(library, IS_CONTIGUOUS, array) : NULL;
    if (!contiguous)
        return -1;

    int its_device = (int)PyLong_AsLong(place);
    if (*device < 0)
        *device = its_device;
    if (its_device < 0 || its_device != *device || contiguous != Py_True) {
        Py_XDECREF(PyObject_CallMethod(&self->ob_base, "_refuse_array", "nii", index, its_device,
                                       *device));
        return -1;
    }

    KC_PY_OWNED number = ask(library, ADDRESS, array);
    if (!number)
        return -1;
    void *address = PyLong_AsVoidPtr(number);
    memcpy(out, &address, sizeof(address));

    struct parameter *parameter = &self->parameters[index];
    const struct kc_py_exchange_api *api =
        kc_py_exchange_api(PyTuple_GetItem(library, EXCHANGE_API));
    parameter->api = api && kc_py_read_array(api, array, &parameter->latest) ? api : NULL;
    parameter->latest_device = its_device;
    return 0;
}

/* Packs an array of the same class, type and GPU as the latest, with one call instead of four. */
static bool pack_like_latest(const struct parameter *parameter, PyObject *value, int *device,
                             char *out)
{
    struct kc_py_array array;
    if (!parameter->api || PyTuple_GetItem(parameter->admitted, 0) != (PyObject *)Py_TYPE(value) ||
        !kc_py_read_array(parameter->api, value, &array) ||
        array.dtype != parameter->latest.dtype || array.device != parameter->latest.device ||
        (*device >= 0 && *device != parameter->latest_device))
        return false;
    *device = parameter->latest_device;
    memcpy(out, &array.address, sizeof(array.address));
    return true;
}

static int pack_other(struct launcher *self, Py_ssize_t index, PyObject *value, char *out)
{
    Py_ssize_t size = self->parameters[index].size;
    KC_PY_OWNED bytes = PyBytes_CheckExact(value) && PyBytes_Size(value) == size
                            ? retain(value)
                            : PyObject_CallMethod(&self->ob_base, "_encode", "nO", index, value);
    if (!bytes)
        return -1;
    memcpy(out, PyBytes_AsString(bytes), size);
    return 0;
}

/* The caller owns *first_library, that of the first array, also after a failure. */
static int pack_arguments(struct launcher *self, PyObject *arguments, struct kc_py_launch *launch,
                          char *space, PyObject **first_library)
{
    for (Py_ssize_t i = 0; i < self->count; i++) {
        const struct parameter *parameter = &self->parameters[i];
        PyObject *value = PyTuple_GetItem(arguments, i + 2);
        char *out = launch->arguments[i] = space;
        space += (parameter->size + 7) & ~7;
        if (pack_plain(parameter, value, out))
            continue;
        if (pack_like_latest(parameter, value, &launch->device, out)) {
            if (!*first_library)
                *first_library = retain(PyTuple_GetItem(parameter->admitted, 2));
            continue;
        }

        KC_PY_OWNED library =
            PyBytes_CheckExact(value) ? retain(Py_None) : admit_array(self, i, value);
        if (!library)
            return -1;
        if (library == Py_None ? pack_other(self, i, value, out) < 0
                               : pack_array(self, i, value, library, &launch->device, out) < 0)
            return -1;
        if (library != Py_None && !*first_library)
            *first_library = retain(library);
    }
    return 0;
}

static int choose_stream(struct launcher *self, PyObject *given, PyObject *library,
                         struct kc_py_launch *launch)
{
    KC_PY_OWNED device = PyLong_FromLong(launch->device);
    if (!device)
        return -1;

    KC_PY_OWNED handle = NULL;
    if (given && PyLong_CheckExact(given))
        handle = retain(given);
    else if (library && !given)
        handle = ask(library, CURRENT_STREAM, device);
    else
        handle =
            PyObject_CallMethod(&self->ob_base, "_stream", "OO", given ? given : Py_None, device);
    launch->stream = handle ? PyLong_AsVoidPtr(handle) : NULL;
    return PyErr_Occurred() ? -1 : 0;
}

static int choose_function(struct launcher *self, struct kc_py_launch *launch)
{
    int device = launch->device;
    unsigned long long context_id;
    if (kc_py_context_id(device, &context_id) < 0) /* this refuses a device that is out of range */
        return -1;

    struct loaded *loaded = &self->loaded[device];
    if (!loaded->function || loaded->context_id != context_id) {
        KC_PY_OWNED handle = PyObject_CallMethod(&self->ob_base, "_function", "i", device);
        if (!handle)
            return -1;
        *loaded = (struct loaded){PyLong_AsVoidPtr(handle), context_id};
    }
    launch->function = loaded->function;
    return 0;
}

static PyObject *launcher_call(struct launcher *self, PyObject *arguments, PyObject *options)
{
    Py_ssize_t count = PyTuple_Size(arguments) - 2;
    if (count < 0)
        return PyErr_Format(PyExc_TypeError, "a launch starts with its grid and its block");

    void *addresses[MAX_PARAMETERS];
    struct kc_py_launch launch = {.device = -1, .arguments = addresses};
    PyObject *stream = NULL;
    if (read_shape(PyTuple_GetItem(arguments, 0), "grid", launch.grid) < 0 ||
        read_shape(PyTuple_GetItem(arguments, 1), "block", launch.block) < 0 ||
        read_options(options, &launch, &stream) < 0 ||
        (!self->parameters && learn_parameters(self, arguments, launch.device) < 0))
        return NULL;
    if (count != self->count)
        return PyObject_CallMethod(&self->ob_base, "_refuse_count", "n", count);

    _Alignas(8) char space[MAX_PARAMETER_BYTES + 8 * MAX_PARAMETERS];
    KC_PY_OWNED library = NULL;
    if (pack_arguments(self, arguments, &launch, space, &library) < 0 ||
        (launch.device < 0 && kc_py_current_device(&launch.device) < 0) ||
        choose_function(self, &launch) < 0 || choose_stream(self, stream, library, &launch) < 0 ||
        kc_py_launch(&launch) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static void launcher_dealloc(struct launcher *self)
{
    for (Py_ssize_t i = 0; i < self->count; i++)
        Py_XDECREF(self->parameters[i].admitted);
    PyMem_Free(self->parameters);
    kc_py_free(&self->ob_base);
}

int kc_py_add_launcher(PyObject *module)
{
    static PyType_Slot slots[] = {
        {Py_tp_call, launcher_call},
        {Py_tp_dealloc, launcher_dealloc},
        {0},
    };
    static PyType_Spec spec = {
        .name = "kerncache._native.Launcher",
        .basicsize = sizeof(struct launcher),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
        .slots = slots,
    };
    return kc_py_add_type(module, &spec) ? 0 : -1;
}
