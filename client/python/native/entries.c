/* Pinning and removing the caller's entries, by their keys. */
#include "native.h"

#include "client/lib/ipc/exchange.h"

#define KEY_BYTES 32

static PyObject *ask(enum kc_message_type type, const struct kc_buffer *fields)
{
    KC_BUFFER(report);
    PyThreadState *thread = PyEval_SaveThread();
    int rc = kc_buffer_check(fields);
    if (rc == 0)
        rc = kc_exchange_command(type, kc_buffer_span(fields), &report);
    PyEval_RestoreThread(thread);
    return rc < 0 ? kc_py_raise(rc, kc_error_message()) : kc_py_text(kc_buffer_text(&report));
}

static PyObject *pin(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *keys;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "y#", &keys, &size))
        return NULL;
    KC_BUFFER(fields);
    kc_put_number(&fields, KC_TAG_PIN_MS, KC_REPAIR_PIN_MS);
    for (; size >= KEY_BYTES; keys += KEY_BYTES, size -= KEY_BYTES)
        kc_put(&fields, KC_TAG_KEY, KC_SPAN(keys, KEY_BYTES));
    return ask(KC_MSG_KEEP, &fields);
}

static PyObject *remove_entry(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *key;
    int from_tier;
    if (!PyArg_ParseTuple(arguments, "sp", &key, &from_tier))
        return NULL;
    KC_BUFFER(fields);
    kc_put_text(&fields, KC_TAG_KEY_PREFIX, key);
    kc_put_number(&fields, KC_TAG_OWN, true);
    kc_put_number(&fields, KC_TAG_FORCE, true);
    /* The tier goes first, since the daemon finds an entry there by its own record. */
    KC_PY_OWNED unpinned = from_tier ? ask(KC_MSG_UNPIN, &fields) : Py_BuildValue("");
    kc_put_number(&fields, KC_TAG_IDLE_MS, 0);
    KC_PY_OWNED removed = unpinned ? ask(KC_MSG_REMOVE, &fields) : NULL;
    if (!removed)
        return NULL;
    Py_RETURN_NONE;
}

int kc_py_add_entries(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"pin", pin, METH_VARARGS, NULL},
        {"remove", remove_entry, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
