#pragma once

#include <stdio.h>

/* `section` is "" above the first heading. A failure ends the reading. */
typedef int kc_ini_setting_fn(void *context, const char *section, const char *name,
                              const char *value);

/*
 * Calls `take` for each `name = value` or `name: value`, without the blanks around them. A `#` or
 * `;` starts a comment at the start of a line or after a blank. An error names `path` and the line.
 */
int kc_ini_read(FILE *file, const char *path, kc_ini_setting_fn *take, void *context);
