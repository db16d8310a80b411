#pragma once

#include <stdio.h>

struct kc_ini_line {
    const char *section;      /* "" above the first heading */
    const char *name, *value; /* NULL for a heading */
    size_t indent;
};

/* A failure ends the reading. */
typedef int kc_ini_line_fn(void *context, const struct kc_ini_line *line);

/*
 * Calls `take` for each `[heading]`, `name = value` or `name: value`, without the blanks around
 * them. A `#` or `;` starts a comment at the start of a line or after a blank. An error names
 * `path` and the line.
 */
int kc_ini_read(FILE *file, const char *path, kc_ini_line_fn *take, void *context);
