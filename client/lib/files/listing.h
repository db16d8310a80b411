/*
 * The names in a folder, for a build that has listed it. A trace has them as a file in that folder,
 * under one of the names below.
 */
#pragma once

#include "common/fs/stamp.h"

#define KC_LISTING_OF_ALL ".kerncache-listing"

/* Only what Python could import, so that other files may come and go beside a compiler's script. */
#define KC_LISTING_OF_MODULES ".kerncache-modules"

bool kc_path_is_listing(const char *path);

/* Appends the names, sorted and each with a NUL, if the state is KC_FILE_REGULAR. */
enum kc_file_state kc_listing_read(struct kc_buffer *out, const char *path);
