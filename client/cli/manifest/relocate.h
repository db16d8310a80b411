/*
 * Lets a manifest move with its checkout. In the file, a path below the manifest's folder is
 * relative; inside an option or a command, that folder is spelled /kerncache/manifest.
 */
#pragma once

#include <jansson.h>

/* These change an entry in place. `folder` is the manifest's, without a final slash. */
int kc_entry_make_relative(json_t *entry, const char *folder);
int kc_entry_make_absolute(json_t *entry, const char *folder);
