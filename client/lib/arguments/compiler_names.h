/* Needs nothing but libc, since the audit library has it too. */
#pragma once

#include <stdbool.h>

/* Whether a file's name is that of nvcc, gcc or clang, perhaps with a target and a version. */
bool kc_is_compiler_name(const char *name);
