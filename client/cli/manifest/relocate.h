/*
 * Lets a manifest move with its checkout. In the file, a path below the manifest's folder is
 * relative; inside an option or a command, that folder is spelled /kerncache/manifest.
 */
#pragma once

#include <jansson.h>

#include "client/lib/base/words.h"
#include "common/wire/protocol.h"

#define KC_MANIFEST_FOLDER KC_FIXED_ROOT "manifest"

/* With a number, it stands for a folder with a random name, which `warm` makes anew. */
#define KC_TEMPORARY_FOLDER KC_FIXED_ROOT "temporary-"

/* These change an entry in place. `folder` is the manifest's, without a final slash. */
int kc_entry_make_relative(json_t *entry, const char *folder);
int kc_entry_make_absolute(json_t *entry, const char *folder);

/* Replaces each old folder with the new one of its index, in texts too. All paths are absolute. */
int kc_entry_rename_folders(json_t *entry, const struct kc_words *old, const struct kc_words *new);
