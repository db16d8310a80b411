/* Where a private daemon keeps its store, which its clients must work out alike. */
#pragma once

#include "common/base/buffer.h"

/*
 * Appends KERNCACHE_DIR, else kerncache in the XDG cache folder, else, where that is not local
 * or cannot be written, a folder of the user's own on local disk. It is created if need be.
 */
int kc_private_folder(struct kc_buffer *out);

/* The same, but it creates nothing. */
bool kc_private_folder_find(struct kc_buffer *out);

/* Appends the path of `name` in kerncache's XDG folder of one kind. False without a home. */
bool kc_xdg_path(struct kc_buffer *out, const char *variable, const char *in_home,
                 const char *name);
