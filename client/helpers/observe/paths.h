/* Follows the command's paths as the kernel does. All of them are absolute. */
#pragma once

#include <sys/types.h>

#include "common/base/buffer.h"

void kc_paths_init(const char *scratch);

/* Whether it lies in the scratch folder, /proc, /sys or /dev, of which a trace says nothing. */
bool kc_paths_is_volatile(const char *path);

/* Whose /proc/self is meant from here on. */
void kc_paths_set_thread(pid_t thread);

/*
 * Sets `out` to the path with links replaced by their targets: those for which `follows` is true,
 * or all if it is NULL. The last component is left as it is unless `follows_last`.
 */
void kc_paths_resolve(struct kc_buffer *out, const char *path, bool (*follows)(const char *),
                      bool follows_last);
