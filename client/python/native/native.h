/* What the files of kerncache._native share. By Python's stable ABI, one build serves all. */
#pragma once

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x03090000
#include <Python.h>

#include "kerncache.h"

static inline void kc_py_release(PyObject **object)
{
    Py_XDECREF(*object);
}

/* A local that owns a reference. */
#define KC_PY_OWNED __attribute__((cleanup(kc_py_release))) PyObject *

/* A log or a message, whose bytes need not be UTF-8. */
PyObject *kc_py_text(const char *text);

/* Raises the exception for a KC_E* code, unless a callback has raised one. Returns NULL. */
PyObject *kc_py_raise(int code, const char *message);

/* The last step of a tp_dealloc. */
void kc_py_free(PyObject *self);

/* Adds a type to the module under the last part of its name, and returns it, or NULL. */
PyTypeObject *kc_py_add_type(PyObject *module, PyType_Spec *spec);

/* The same, for a type whose objects only this module makes. */
PyTypeObject *kc_py_add_handle_type(PyObject *module, const char *name, int size, void *dealloc,
                                    PyMethodDef *methods);

/*
 * A kc_wait_fn whose context is a callable, or NULL. It runs signal handlers, so that Ctrl-C ends
 * the wait. An exception stays set for the caller.
 */
int kc_py_wait_cb(void *callback, const char *status, uint64_t waited_ms);

/* Takes `handle` over, or raises the exception for `rc`. */
PyObject *kc_py_request_new(int rc, struct kc_request *handle);

/* A converter for "O&", from a Lease or None. */
int kc_py_to_lease(PyObject *object, void *handle);

/* Likewise, from a name to an enum kc_kind. */
int kc_py_to_kind(PyObject *object, void *kind);

/* Each adds its file's types and functions to the module. They return 0, or -1 having raised. */
int kc_py_add_requests(PyObject *module);
int kc_py_add_target(PyObject *module);
int kc_py_add_driver(PyObject *module);
int kc_py_add_entries(PyObject *module);
int kc_py_add_launcher(PyObject *module);
int kc_py_add_dlpack(PyObject *module);
