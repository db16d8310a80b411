/* Follows the command's paths as the kernel does. All of them are absolute. */
#pragma once

#include <sys/types.h>

#include "common/base/buffer.h"

/* `preload` is a library of ours that the command will load, or NULL. */
void kc_paths_init(const char *scratch, const char *preload);

/* Whether a trace says nothing of it: that library, and all in scratch, /proc, /sys or /dev. */
bool kc_paths_is_volatile(const char *path);

/* Whose /proc/self is meant from here on. */
void kc_paths_set_thread(pid_t thread);

/*
 * Sets `out` to the path with links replaced by their targets: those for which `follows` is true,
 * or all if it is NULL. The last component is left as it is unless `follows_last`.
 */
void kc_paths_resolve(struct kc_buffer *out, const char *path, bool (*follows)(const char *),
                      bool follows_last);
