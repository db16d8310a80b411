/*
 * A manifest moves with its checkout: in the file, what lies below the manifest's folder does not
 * name that folder. A path is relative, and within an option or a command a fixed name stands in.
 */
#pragma once

#include <jansson.h>

/* These change an entry in place. `folder` is the manifest's, without a final slash. */
int kc_places_detach(json_t *entry, const char *folder);
int kc_places_attach(json_t *entry, const char *folder);
