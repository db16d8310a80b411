#include "native.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include "client/lib/core/events.h"
#include "common/base/clock.h"
#include "common/base/progress.h"
#include "common/fs/mounts.h"
#include "common/fs/paths.h"
#include "common/fs/stamp.h"

PyObject *kc_py_text(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

PyObject *kc_py_raise(int code, const char *message)
{
    if (PyErr_Occurred())
        return NULL;

    /* Decode first: the message lasts only until the next call into the library. */
    KC_PY_OWNED text = kc_py_text(message);
    KC_PY_OWNED errors = text ? PyImport_ImportModule("kerncache._errors") : NULL;
    /* After any other error, a hook would leave the build to the plain tool. */
    const char *name = code == KC_EBUILD || code == KC_EABORTED ? "BuildError"
                       : code == KC_ETIMEOUT                    ? "Timeout"
                                                                : "Error";
    KC_PY_OWNED type = errors ? PyObject_GetAttrString(errors, name) : NULL;
    if (type)
        PyErr_SetObject(type, text);
    return NULL;
}

void kc_py_free(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

PyTypeObject *kc_py_add_type(PyObject *module, PyType_Spec *spec)
{
    PyObject *type = PyType_FromSpec(spec);
    if (type && PyModule_AddObject(module, strrchr(spec->name, '.') + 1, type) < 0)
        Py_CLEAR(type);
    return (PyTypeObject *)type;
}

static PyObject *refuse_new(PyTypeObject *type, PyObject *Py_UNUSED(arguments),
                            PyObject *Py_UNUSED(options))
{
    return PyErr_Format(PyExc_TypeError, "only the library makes a %R", type);
}

PyTypeObject *kc_py_add_handle_type(PyObject *module, const char *name, int size, void *dealloc,
                                    PyMethodDef *methods)
{
    PyType_Slot slots[] = {
        {Py_tp_new, refuse_new},
        {Py_tp_dealloc, dealloc},
        {Py_tp_methods, methods},
        {0},
    };
    PyType_Spec spec = {
        .name = name, .basicsize = size, .flags = Py_TPFLAGS_DEFAULT, .slots = slots};
    return kc_py_add_type(module, &spec);
}

int kc_py_wait_cb(void *callback, const char *status, uint64_t waited_ms)
{
    PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred() && PyErr_CheckSignals() == 0 && callback)
        Py_XDECREF(
            PyObject_CallFunction(callback, "Nd", kc_py_text(status), (double)waited_ms / 1e3));
    int give_up = PyErr_Occurred() != NULL;
    PyGILState_Release(state);
    return give_up;
}

static PyObject *demangle(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    static char *(*cxa_demangle)(const char *, char *, size_t *, int *);
    const char *symbol;
    if (!PyArg_ParseTuple(arguments, "s", &symbol))
        return NULL;

    if (!cxa_demangle) {
        void *library = dlopen("libstdc++.so.6", RTLD_LAZY);
        cxa_demangle = library ? dlsym(library, "__cxa_demangle") : NULL;
    }
    char *declaration = cxa_demangle ? cxa_demangle(symbol, NULL, NULL, NULL) : NULL;
    PyObject *text = PyUnicode_FromString(declaration ? declaration : symbol);
    free(declaration);
    return text;
}

/* conda's Python has no os.memfd_create(). */
static PyObject *memory_file(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *name;
    if (!PyArg_ParseTuple(arguments, "y", &name))
        return NULL;
    int fd = memfd_create(name, MFD_CLOEXEC);
    return fd < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(fd);
}

static PyObject *settled_stamp(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *path;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    struct kc_stamp stamp;
    if (kc_stamp_path(&stamp, path) < 0 || !stamp.settled)
        Py_RETURN_NONE;
    return PyBytes_FromStringAndSize((const char *)&stamp, sizeof(stamp));
}

static PyObject *is_local(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *path;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    return PyBool_FromLong(kc_path_locality(path) == KC_LOCAL);
}

int kc_py_to_kind(PyObject *object, void *kind)
{
    const char *name;
    if (!PyArg_Parse(object, "s", &name))
        return 0;
    if (kc_kind_parse(kind, name))
        return 1;
    PyErr_Format(PyExc_ValueError, "%s is no kind of build", name);
    return 0;
}

/* A daemon that cannot be told is no error, since the build goes on without it. */
static PyObject *count_uncached(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *name, *reason;
    enum kc_kind kind;
    int tells_daemon = true;
    if (!PyArg_ParseTuple(arguments, "O&yy|p", kc_py_to_kind, &kind, &name, &reason, &tells_daemon))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    kc_count_uncached(kind, name, reason, tells_daemon);
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

static PyObject *find_program(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *name;
    if (!PyArg_ParseTuple(arguments, "y", &name))
        return NULL;
    KC_BUFFER(path);
    if (kc_path_find_program(&path, name) < 0)
        Py_RETURN_NONE;
    return PyBytes_FromString(path.data);
}

static PyObject *draw_progress(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Py_ssize_t done, total, elapsed_ms;
    const char *activity;
    if (!PyArg_ParseTuple(arguments, "nnny", &done, &total, &elapsed_ms, &activity))
        return NULL;
    kc_progress_draw(&(struct kc_progress){.done = KC_MIN((size_t)done, (size_t)total),
                                           .total = (size_t)total,
                                           .started_ms = kc_now_ms() - (uint64_t)elapsed_ms,
                                           .activity = activity});
    Py_RETURN_NONE;
}

static PyObject *erase_progress(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments))
{
    kc_progress_erase();
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"count_uncached", count_uncached, METH_VARARGS, NULL},
    {"demangle", demangle, METH_VARARGS, NULL},
    {"draw_progress", draw_progress, METH_VARARGS, NULL},
    {"erase_progress", erase_progress, METH_NOARGS, NULL},
    {"find_program", find_program, METH_VARARGS, NULL},
    {"is_local", is_local, METH_VARARGS, NULL},
    {"memory_file", memory_file, METH_VARARGS, NULL},
    {"settled_stamp", settled_stamp, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "kerncache._native",
    .m_size = -1,
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddStringConstant(module, "VERSION", kc_version()) < 0 ||
                   kc_py_add_requests(module) < 0 || kc_py_add_target(module) < 0 ||
                   kc_py_add_driver(module) < 0 || kc_py_add_launcher(module) < 0 ||
                   kc_py_add_dlpack(module) < 0 || kc_py_add_entries(module) < 0))
        Py_CLEAR(module);
    return module;
}
