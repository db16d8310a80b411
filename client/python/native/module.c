#include "native.h"

#include <dlfcn.h>
#include <sys/mman.h>

PyObject *kc_py_raise(int code, const char *message)
{
    if (PyErr_Occurred())
        return NULL;

    /* Decode first: the message lasts only until the next call into the library. */
    KC_PY_OWNED text = PyUnicode_DecodeUTF8(message, (Py_ssize_t)strlen(message), "replace");
    KC_PY_OWNED errors = text ? PyImport_ImportModule("kerncache._errors") : NULL;
    const char *name = code == KC_EBUILD ? "BuildError" : code == KC_ETIMEOUT ? "Timeout" : "Error";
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

static PyMethodDef functions[] = {
    {"demangle", demangle, METH_VARARGS, NULL},
    {"memory_file", memory_file, METH_VARARGS, NULL},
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
                   kc_py_add_requests(module) < 0 || kc_py_add_driver(module) < 0 ||
                   kc_py_add_launcher(module) < 0))
        Py_CLEAR(module);
    return module;
}
