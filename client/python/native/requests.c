/* Requests, results and leases, one to one as kerncache.h and core/value.h have them. */
#include "native.h"

#include "client/lib/core/value.h"

struct request {
    PyObject ob_base;
    struct kc_request *handle;
    PyObject *on_wait; /* or NULL */
    PyObject *parent;  /* a lease, or NULL */
};

struct result {
    PyObject ob_base;
    struct kc_result *handle;
};

struct lease {
    PyObject ob_base;
    struct kc_lease *handle; /* NULL once closed */
    PyObject *request;
};

static PyTypeObject *request_type;
static PyTypeObject *result_type;
static PyTypeObject *lease_type;

static PyObject *fail(int code)
{
    return kc_py_raise(code, kc_error_message());
}

static PyObject *none_or_fail(int rc)
{
    if (rc < 0)
        return fail(rc);
    Py_RETURN_NONE;
}

/* Results */

static PyObject *result_new(struct kc_result *handle)
{
    struct result *self = (struct result *)PyType_GenericAlloc(result_type, 0);
    if (self)
        self->handle = handle;
    else
        kc_result_free(handle);
    return (PyObject *)self;
}

static void result_dealloc(struct result *self)
{
    kc_result_free(self->handle);
    kc_py_free(&self->ob_base);
}

static PyObject *result_code(struct result *self, PyObject *Py_UNUSED(arguments))
{
    size_t size;
    const char *code = kc_result_code(self->handle, &size);
    return PyBytes_FromStringAndSize(code, (Py_ssize_t)size);
}

static PyObject *result_part(struct result *self, PyObject *arguments)
{
    const char *name;
    if (!PyArg_ParseTuple(arguments, "s", &name))
        return NULL;
    size_t size;
    const char *bytes = kc_result_part(self->handle, name, &size);
    return bytes ? PyBytes_FromStringAndSize(bytes, (Py_ssize_t)size)
                 : PyErr_Format(PyExc_KeyError, "the artifact has no part %s", name);
}

static PyObject *result_lowered_name(struct result *self, PyObject *arguments)
{
    const char *expression;
    if (!PyArg_ParseTuple(arguments, "s", &expression))
        return NULL;
    return Py_BuildValue("z", kc_result_lowered_name(self->handle, expression));
}

static PyObject *result_facts(struct result *self, PyObject *Py_UNUSED(arguments))
{
    static const char *const outcomes[] = {
        [KC_OUTCOME_COMPILED] = "compiled",
        [KC_OUTCOME_HIT] = "hit",
        [KC_OUTCOME_JOINED] = "joined",
        [KC_OUTCOME_FETCHED] = "fetched",
    };
    const struct kc_result *result = self->handle;
    return Py_BuildValue("{ss ss ss ss sN}", "outcome", outcomes[kc_result_outcome(result)], "key",
                         kc_result_key(result), "arch", kc_result_arch(result), "toolchain",
                         kc_result_toolchain(result), "log", kc_py_text(kc_result_log(result)));
}

static PyMethodDef result_methods[] = {
    {"code", (PyCFunction)result_code, METH_NOARGS, NULL},
    {"part", (PyCFunction)result_part, METH_VARARGS, NULL},
    {"lowered_name", (PyCFunction)result_lowered_name, METH_VARARGS, NULL},
    {"facts", (PyCFunction)result_facts, METH_NOARGS, NULL},
    {0},
};

/* Leases */

static PyObject *lease_new(struct kc_lease *handle, PyObject *request)
{
    struct lease *self = (struct lease *)PyType_GenericAlloc(lease_type, 0);
    if (!self) {
        kc_lease_free(handle);
        return NULL;
    }
    Py_INCREF(request);
    self->request = request;
    self->handle = handle;
    return &self->ob_base;
}

static void lease_dealloc(struct lease *self)
{
    kc_lease_free(self->handle);
    Py_XDECREF(self->request);
    kc_py_free(&self->ob_base);
}

static PyObject *lease_close(struct lease *self, PyObject *Py_UNUSED(arguments))
{
    kc_lease_free(self->handle);
    self->handle = NULL;
    Py_RETURN_NONE;
}

static int check_open(const struct lease *self)
{
    if (!self->handle)
        PyErr_SetString(PyExc_ValueError, "the lease is closed");
    return self->handle != NULL;
}

int kc_py_to_lease(PyObject *object, void *handle)
{
    if (object == Py_None)
        return 1;
    if (Py_TYPE(object) != lease_type)
        return PyErr_BadArgument();
    *(struct kc_lease **)handle = ((struct lease *)object)->handle;
    return check_open((struct lease *)object);
}

static void free_words(const char ***words)
{
    PyMem_Free((void *)*words);
}

/* A NULL-terminated array that points into a tuple of bytes. */
static const char **borrow_words(PyObject *tuple)
{
    Py_ssize_t count = PyTuple_Size(tuple);
    const char **words = PyMem_Malloc((count + 1) * sizeof(*words));
    if (!words)
        return (const char **)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!PyArg_Parse(PyTuple_GetItem(tuple, i), "y", &words[i])) {
            free_words(&words);
            return NULL;
        }
    }
    words[count] = NULL;
    return words;
}

static PyObject *lease_run(struct lease *self, PyObject *arguments)
{
    PyObject *command;
    PyObject *environment;
    const char *folder;
    const char *scratch;
    if (!check_open(self) || !PyArg_ParseTuple(arguments, "O!O!yy", &PyTuple_Type, &command,
                                               &PyTuple_Type, &environment, &folder, &scratch))
        return NULL;
    __attribute__((cleanup(free_words))) const char **argv = borrow_words(command);
    __attribute__((cleanup(free_words))) const char **envp =
        argv ? borrow_words(environment) : NULL;
    if (!envp)
        return NULL;

    char *log;
    PyThreadState *thread = PyEval_SaveThread();
    int rc = kc_lease_run(self->handle, argv, envp, folder, scratch, &log);
    PyEval_RestoreThread(thread);
    if (rc < 0)
        return fail(rc);
    PyObject *text = kc_py_text(log);
    free(log);
    return text;
}

static PyObject *lease_note(struct lease *self, PyObject *arguments)
{
    const char *path;
    if (!check_open(self) || !PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    return none_or_fail(kc_lease_note(self->handle, path));
}

static PyObject *lease_add_part(struct lease *self, PyObject *arguments)
{
    const char *name;
    const char *bytes;
    Py_ssize_t size;
    if (!check_open(self) || !PyArg_ParseTuple(arguments, "sy#", &name, &bytes, &size))
        return NULL;
    return none_or_fail(kc_lease_add_part(self->handle, name, bytes, size));
}

/* The result, and why it was not cached, or "". */
static PyObject *published_or_fail(int rc, struct kc_result *result)
{
    if (rc < 0)
        return fail(rc);
    PyObject *trouble = kc_py_text(*kc_result_key(result) ? "" : kc_error_message());
    return Py_BuildValue("NN", result_new(result), trouble);
}

static PyObject *lease_publish(struct lease *self, PyObject *arguments)
{
    const char *log;
    if (!check_open(self) || !PyArg_ParseTuple(arguments, "s", &log))
        return NULL;

    struct kc_result *result = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    int rc = kc_lease_publish(self->handle, log, &result);
    PyEval_RestoreThread(thread);
    return published_or_fail(rc, result);
}

static PyObject *lease_fail(struct lease *self, PyObject *arguments)
{
    const char *log;
    if (!check_open(self) || !PyArg_ParseTuple(arguments, "s", &log))
        return NULL;

    PyThreadState *thread = PyEval_SaveThread();
    kc_lease_fail(self->handle, log);
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

static PyMethodDef lease_methods[] = {
    {"run", (PyCFunction)lease_run, METH_VARARGS, NULL},
    {"note", (PyCFunction)lease_note, METH_VARARGS, NULL},
    {"add_part", (PyCFunction)lease_add_part, METH_VARARGS, NULL},
    {"publish", (PyCFunction)lease_publish, METH_VARARGS, NULL},
    {"fail", (PyCFunction)lease_fail, METH_VARARGS, NULL},
    {"close", (PyCFunction)lease_close, METH_NOARGS, NULL},
    {0},
};

/* Requests */

PyObject *kc_py_request_new(int rc, struct kc_request *handle)
{
    if (rc < 0)
        return fail(rc);
    struct request *self = (struct request *)PyType_GenericAlloc(request_type, 0);
    if (!self) {
        kc_request_free(handle);
        return NULL;
    }
    self->handle = handle;
    kc_request_on_wait(handle, kc_py_wait_cb, NULL);
    return &self->ob_base;
}

static void request_dealloc(struct request *self)
{
    kc_request_free(self->handle);
    Py_XDECREF(self->on_wait);
    Py_XDECREF(self->parent);
    kc_py_free(&self->ob_base);
}

static PyObject *source_request(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *path;
    const char *source;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "ys#", &path, &source, &size))
        return NULL;
    struct kc_request *handle = NULL;
    int rc = kc_request_new(&handle, path, source, size);
    return kc_py_request_new(rc, handle);
}

static PyObject *recipe_request(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *name;
    const char *recipe;
    Py_ssize_t size;
    enum kc_kind kind = KC_KIND_COMMAND;
    if (!PyArg_ParseTuple(arguments, "ys#|O&", &name, &recipe, &size, kc_py_to_kind, &kind))
        return NULL;
    struct kc_request *handle = NULL;
    int rc = kc_request_new_recipe(&handle, name, recipe, size);
    if (rc == 0)
        handle->counts_as = kind;
    return kc_py_request_new(rc, handle);
}

#define WORD_METHOD(name)                                                                          \
    static PyObject *request_##name(struct request *self, PyObject *arguments)                     \
    {                                                                                              \
        const char *word;                                                                          \
        if (!PyArg_ParseTuple(arguments, "y", &word))                                              \
            return NULL;                                                                           \
        return none_or_fail(kc_request_##name(self->handle, word));                                \
    }
WORD_METHOD(add_option)
WORD_METHOD(add_name)
WORD_METHOD(set_arch)
WORD_METHOD(set_nvrtc)

static PyObject *request_add_header(struct request *self, PyObject *arguments)
{
    const char *name;
    const char *text;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "ys#", &name, &text, &size))
        return NULL;
    return none_or_fail(kc_request_add_header(self->handle, name, text, size));
}

static PyObject *request_add_folder(struct request *self, PyObject *arguments)
{
    const char *fixed_name;
    const char *path;
    if (!PyArg_ParseTuple(arguments, "sy", &fixed_name, &path))
        return NULL;
    return none_or_fail(kc_request_add_folder(self->handle, fixed_name, path));
}

static PyObject *request_add_copy(struct request *self, PyObject *arguments)
{
    const unsigned char *sha256;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "y#", &sha256, &size))
        return NULL;
    if (size != 32)
        return PyErr_Format(PyExc_ValueError, "a SHA-256 digest has 32 bytes, not %zd", size);
    return none_or_fail(kc_request_add_copy(self->handle, sha256));
}

static PyObject *request_set_background(struct request *self, PyObject *no_wait)
{
    self->handle->background = true;
    self->handle->no_wait = no_wait == Py_True;
    Py_RETURN_NONE;
}

static PyObject *request_set_timeout_ms(struct request *self, PyObject *number)
{
    unsigned long long timeout_ms = PyLong_AsUnsignedLongLong(number);
    if (PyErr_Occurred())
        return NULL;
    kc_request_set_timeout_ms(self->handle, timeout_ms);
    Py_RETURN_NONE;
}

static PyObject *request_set_parent(struct request *self, PyObject *arguments)
{
    struct lease *parent;
    PyObject *folder;
    const char *except = NULL;
    if (!PyArg_ParseTuple(arguments, "O!O", lease_type, &parent, &folder) || !check_open(parent) ||
        (folder != Py_None && !PyArg_Parse(folder, "y", &except)))
        return NULL;
    Py_INCREF(parent);
    Py_XDECREF(self->parent);
    self->parent = &parent->ob_base;
    return none_or_fail(kc_request_set_parent(self->handle, parent->handle, except));
}

static PyObject *request_set_manifest_entry(struct request *self, PyObject *arguments)
{
    const char *json;
    const char *except_folder = NULL;
    if (!PyArg_ParseTuple(arguments, "s|y", &json, &except_folder))
        return NULL;
    return none_or_fail(kc_request_set_manifest_entry(self->handle, json, except_folder));
}

static PyObject *request_on_wait(struct request *self, PyObject *callback)
{
    Py_INCREF(callback);
    Py_XDECREF(self->on_wait);
    self->on_wait = callback;
    kc_request_on_wait(self->handle, kc_py_wait_cb, callback);
    Py_RETURN_NONE;
}

static PyObject *request_compile(struct request *self, PyObject *Py_UNUSED(arguments))
{
    struct kc_result *result;
    PyThreadState *thread = PyEval_SaveThread();
    int rc = kc_compile(self->handle, &result);
    PyEval_RestoreThread(thread);
    return rc < 0 ? fail(rc) : result_new(result);
}

static PyObject *request_explain(struct request *self, PyObject *Py_UNUSED(arguments))
{
    struct kc_result *result;
    PyThreadState *thread = PyEval_SaveThread();
    int rc = kc_explain(self->handle, &result);
    PyEval_RestoreThread(thread);
    return rc == KC_ENOENT ? kc_py_text(kc_error_message())
           : rc < 0        ? fail(rc)
                           : result_new(result);
}

static PyObject *request_claim(struct request *self, PyObject *Py_UNUSED(arguments))
{
    struct kc_result *result = NULL;
    struct kc_lease *lease = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    int rc = kc_claim(self->handle, &result, &lease);
    PyEval_RestoreThread(thread);
    if (rc < 0)
        return fail(rc);
    return result ? result_new(result) : lease_new(lease, &self->ob_base);
}

static PyObject *request_get_value(struct request *self, PyObject *Py_UNUSED(arguments))
{
    struct kc_result *result;
    PyThreadState *thread = PyEval_SaveThread();
    int rc = kc_value_get(self->handle, &result);
    PyEval_RestoreThread(thread);
    if (rc == KC_ENOENT)
        Py_RETURN_NONE;
    return rc < 0 ? fail(rc) : result_new(result);
}

static PyObject *request_put_value(struct request *self, PyObject *arguments)
{
    const char *bytes;
    Py_ssize_t size;
    unsigned long long cost_ms;
    if (!PyArg_ParseTuple(arguments, "y#K", &bytes, &size, &cost_ms))
        return NULL;

    struct kc_result *result = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    int rc = kc_value_put(self->handle, KC_SPAN(bytes, (size_t)size), cost_ms, &result);
    PyEval_RestoreThread(thread);
    return published_or_fail(rc, result);
}

static PyMethodDef request_methods[] = {
    {"add_option", (PyCFunction)request_add_option, METH_VARARGS, NULL},
    {"add_name", (PyCFunction)request_add_name, METH_VARARGS, NULL},
    {"add_header", (PyCFunction)request_add_header, METH_VARARGS, NULL},
    {"add_folder", (PyCFunction)request_add_folder, METH_VARARGS, NULL},
    {"add_copy", (PyCFunction)request_add_copy, METH_VARARGS, NULL},
    {"set_arch", (PyCFunction)request_set_arch, METH_VARARGS, NULL},
    {"set_nvrtc", (PyCFunction)request_set_nvrtc, METH_VARARGS, NULL},
    {"set_background", (PyCFunction)request_set_background, METH_O, NULL},
    {"set_timeout_ms", (PyCFunction)request_set_timeout_ms, METH_O, NULL},
    {"set_parent", (PyCFunction)request_set_parent, METH_VARARGS, NULL},
    {"set_manifest_entry", (PyCFunction)request_set_manifest_entry, METH_VARARGS, NULL},
    {"on_wait", (PyCFunction)request_on_wait, METH_O, NULL},
    {"compile", (PyCFunction)request_compile, METH_NOARGS, NULL},
    {"explain", (PyCFunction)request_explain, METH_NOARGS, NULL},
    {"claim", (PyCFunction)request_claim, METH_NOARGS, NULL},
    {"get_value", (PyCFunction)request_get_value, METH_NOARGS, NULL},
    {"put_value", (PyCFunction)request_put_value, METH_VARARGS, NULL},
    {0},
};

static PyMethodDef functions[] = {
    {"source_request", source_request, METH_VARARGS, NULL},
    {"recipe_request", recipe_request, METH_VARARGS, NULL},
    {0},
};

int kc_py_add_requests(PyObject *module)
{
    request_type = kc_py_add_handle_type(module, "kerncache._native.Request",
                                         sizeof(struct request), request_dealloc, request_methods);
    if (request_type)
        result_type = kc_py_add_handle_type(module, "kerncache._native.Result",
                                            sizeof(struct result), result_dealloc, result_methods);
    if (result_type)
        lease_type = kc_py_add_handle_type(module, "kerncache._native.Lease", sizeof(struct lease),
                                           lease_dealloc, lease_methods);
    return lease_type ? PyModule_AddFunctions(module, functions) : -1;
}
