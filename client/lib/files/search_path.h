/*
 * What a name resolves to in a list of folders such as PATH. A trace has that as a virtual file, so
 * the list itself need not be in the key, and a folder that supplies nothing changes nothing.
 */
#pragma once

#include "common/fs/stamp.h"
#include "common/wire/protocol.h"

/* Such a file's path goes on with "VARIABLE:FOLDER:FOLDER:/NAME". Each folder is absolute. */
#define KC_SEARCH_ROOT KC_FIXED_ROOT "search/"

/*
 * `path` is what follows KC_SEARCH_ROOT. Appends the real path of each folder that has the name, up
 * to the one at which a search ends.
 */
enum kc_file_state kc_search_path_read(struct kc_buffer *out, const char *path);
