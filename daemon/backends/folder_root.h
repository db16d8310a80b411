/* The folder that cluster.url names, which must not end up on the disk below its mount point. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Sees that the folder is there, making it if need be. KC_EUNREACHABLE if its file system is not
 * mounted, as far as one can tell: /etc/fstab lists a mount on the way that is absent, one that an
 * earlier call found is gone or, unless `with_parents`, the folder's parent is missing.
 */
int kc_folder_make_root(const char *root, bool with_parents);

/*
 * The time by the file server's clock, which dates the files, whatever this node's says. It is
 * learnt once a minute, by touching the folder; where that is not allowed, it is the node's.
 */
uint64_t kc_folder_now_ms(const char *root);
