/* The commands that make one library or program, as client/lib/command/target.h has them. */
#include "native.h"

#include "client/lib/command/recipe.h"
#include "client/lib/command/target.h"
#include "common/wire/wire.h"

struct target {
    PyObject ob_base;
    struct kc_command *commands;
    size_t count;
};

static PyTypeObject *target_type;

static void target_dealloc(struct target *self)
{
    for (size_t i = 0; i < self->count; i++)
        kc_command_deinit(&self->commands[i]);
    free(self->commands);
    kc_py_free(&self->ob_base);
}

/* A converter for "O&", from a list of bytes. */
static int to_words(PyObject *list, void *words)
{
    for (Py_ssize_t i = 0, count = PyList_Size(list); i < count; i++) {
        const char *word;
        if (!PyArg_Parse(PyList_GetItem(list, i), "y", &word))
            return 0;
        kc_words_add(words, kc_span_text(word));
    }
    return !PyErr_Occurred();
}

static PyObject *from_words(const struct kc_words *words)
{
    PyObject *list = words->failed ? PyErr_NoMemory() : PyList_New((Py_ssize_t)words->count);
    for (size_t i = 0; list && i < words->count; i++) {
        PyObject *word = PyUnicode_DecodeFSDefault(words->items[i]);
        if (!word || PyList_SetItem(list, (Py_ssize_t)i, word) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *new_target(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *list;
    KC_WORDS(environment);
    const char *folder;
    if (!PyArg_ParseTuple(arguments, "O!O&y", &PyList_Type, &list, to_words, &environment, &folder))
        return NULL;
    size_t count = (size_t)PyList_Size(list);
    if (count < 2)
        return PyErr_Format(PyExc_ValueError, "a target takes a compile and a link");
    KC_PY_OWNED object = PyType_GenericAlloc(target_type, 0);
    struct target *self = (struct target *)object;
    if (!self || environment.failed || !(self->commands = calloc(count, sizeof(*self->commands))))
        return PyErr_NoMemory();

    while (self->count < count) {
        PyObject *item = PyList_GetItem(list, (Py_ssize_t)self->count);
        struct kc_command *command = &self->commands[self->count++];
        const char *source;
        int is_generated;
        if (!PyArg_Parse(item, "(O&yp)", to_words, &command->argv, &source, &is_generated))
            return NULL;
        command->source_is_generated = is_generated;
        kc_buffer_append(&command->source, kc_span_text(source));
        kc_buffer_append(&command->folder, kc_span_text(folder));
        kc_words_extend(&command->environment.given, kc_words_list(&environment));

        PyThreadState *thread = PyEval_SaveThread();
        int rc = kc_command_examine(command);
        PyEval_RestoreThread(thread);
        if (rc < 0)
            return kc_py_raise(rc, kc_error_message());
    }
    return KC_TAKE(object);
}

static PyObject *target_declined(struct target *self, PyObject *Py_UNUSED(arguments))
{
    for (size_t i = 0; i < self->count; i++)
        if (self->commands[i].declined[0])
            return kc_py_text(self->commands[i].declined);
    return kc_py_text("");
}

static PyObject *target_missing_compiler(struct target *self, PyObject *Py_UNUSED(arguments))
{
    for (const struct kc_command *command = self->commands; command < self->commands + self->count;
         command++)
        if (kc_command_lacks_compiler(command))
            return kc_py_text(command->compiler.path.size > 0 ? "nvcc's host compiler"
                                                              : command->argv.items[0]);
    return kc_py_text("");
}

static PyObject *target_examined(struct target *self, PyObject *arguments)
{
    Py_ssize_t index;
    if (!PyArg_ParseTuple(arguments, "n", &index))
        return NULL;
    if ((size_t)index >= self->count)
        return PyErr_Format(PyExc_IndexError, "the target has no command %zd", index);
    const struct kc_command *command = &self->commands[index];
    KC_WORDS(environment);
    KC_WORDS(compilers);
    kc_environment_for_manifest(&environment, &command->environment);
    kc_words_extend(&compilers, KC_STRINGS(command->compiler.path.data, command->host.path.data));
    return Py_BuildValue("NNNNs", from_words(&command->argv), from_words(&environment),
                         from_words(&compilers), PyBool_FromLong(command->uses_folder),
                         kc_buffer_text(&command->cpu));
}

static PyObject *target_assume_cpu(struct target *self, PyObject *arguments)
{
    const char *cpu;
    if (!PyArg_ParseTuple(arguments, "s", &cpu))
        return NULL;
    bool is_this_cpu = true;
    for (size_t i = 0; i < self->count; i++) {
        struct kc_buffer *own = &self->commands[i].cpu;
        if (own->size == 0)
            continue;
        is_this_cpu &= strcmp(own->data, cpu) == 0;
        kc_buffer_truncate(own, 0);
        kc_buffer_append(own, kc_span_text(cpu));
        if (own->failed)
            return PyErr_NoMemory();
    }
    return PyBool_FromLong(is_this_cpu);
}

static PyObject *target_request(struct target *self, PyObject *arguments)
{
    const char *name;
    const char *runtime;
    if (!PyArg_ParseTuple(arguments, "ys", &name, &runtime))
        return NULL;
    KC_CLEANUP(kc_request_freep) struct kc_request *request = NULL;
    int rc = kc_recipe_new(&request, name, self->commands, self->count);
    if (rc == 0) {
        request->counts_as = KC_KIND_EXTENSION;
        kc_recipe_add(request, "runtime", kc_span_text(runtime));
        rc = kc_buffer_check(&request->source);
    }
    return kc_py_request_new(rc, rc == 0 ? KC_TAKE(request) : NULL);
}

static PyObject *objects_of(const struct kc_target *built)
{
    KC_PY_OWNED list = PyList_New(0);
    KC_FIELDS_EACH (object, kc_buffer_span(&built->objects), KC_TAG_PART) {
        KC_PY_OWNED bytes = PyBytes_FromStringAndSize(object.data, (Py_ssize_t)object.size);
        if (!list || !bytes || PyList_Append(list, bytes) < 0)
            return NULL;
    }
    return KC_TAKE(list);
}

static void run_cb(void *callback, const struct kc_command *command)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyObject_CallFunction(callback, "N", from_words(&command->argv));
    if (!result)
        PyErr_WriteUnraisable(callback);
    Py_XDECREF(result);
    PyGILState_Release(state);
}

static PyObject *target_build(struct target *self, PyObject *arguments)
{
    struct kc_cache_options options = {.wait.on_wait = kc_py_wait_cb};
    Py_ssize_t jobs;
    if (!PyArg_ParseTuple(arguments, "O&yysnOO", kc_py_to_lease, &options.parent,
                          &options.file_name, &options.local_folder, &options.header, &jobs,
                          &options.wait.context, &options.run_context))
        return NULL;
    options.on_run = options.run_context == Py_None ? NULL : run_cb;
    options.uncached = !options.parent;

    KC_CLEANUP(kc_target_deinit) struct kc_target built = {0};
    PyThreadState *thread = PyEval_SaveThread();
    int rc = kc_target_build(&built, self->commands, self->count, (size_t)jobs, &options);
    PyEval_RestoreThread(thread);
    if (rc < 0 || PyErr_Occurred())
        return kc_py_raise(rc, kc_error_message());
    return Py_BuildValue("y#NNN", kc_buffer_text(&built.code), (Py_ssize_t)built.code.size,
                         objects_of(&built), kc_py_text(kc_buffer_text(&built.log)),
                         kc_py_text(built.declined));
}

static PyMethodDef target_methods[] = {
    {"declined", (PyCFunction)target_declined, METH_NOARGS, NULL},
    {"missing_compiler", (PyCFunction)target_missing_compiler, METH_NOARGS, NULL},
    {"examined", (PyCFunction)target_examined, METH_VARARGS, NULL},
    {"assume_cpu", (PyCFunction)target_assume_cpu, METH_VARARGS, NULL},
    {"request", (PyCFunction)target_request, METH_VARARGS, NULL},
    {"build", (PyCFunction)target_build, METH_VARARGS, NULL},
    {0},
};

static PyMethodDef functions[] = {
    {"new_target", new_target, METH_VARARGS, NULL},
    {0},
};

int kc_py_add_target(PyObject *module)
{
    target_type = kc_py_add_handle_type(module, "kerncache._native.Target", sizeof(struct target),
                                        target_dealloc, target_methods);
    return target_type ? PyModule_AddFunctions(module, functions) : -1;
}
