/* The Python package that ships with this command. */
#pragma once

#include "common/base/buffer.h"

/* Appends its folder. */
int kc_cli_find_python_package(struct kc_buffer *out);

/*
 * Becomes `python -m MODULE ARGUMENT...`, with this copy of the package. NULL means the user's
 * Python: KERNCACHE_PYTHON, which a wheel's command sets, or else python3. It returns only an
 * error.
 */
int kc_cli_exec_python(const char *python, const char *module, char *const arguments[]);
