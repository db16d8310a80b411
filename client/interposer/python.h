/*
 * Starts Python's hook where PYTHONPATH will not: after a script has set that anew, and under -E,
 * -I and -S. Neither the environment nor sys.path shows it.
 */
#pragma once

#include <link.h>
#include <stdbool.h>

/* These are for a program whose libraries are relocated, and whose main() has not begun. */

bool kc_python_is_linked(const struct link_map *program);

/* `lib_folder` is the real path of the folder that holds the audit library. */
void kc_python_add_hook(const struct link_map *program, const char *lib_folder);
