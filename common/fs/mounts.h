/* Which file systems other machines can write to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether `path` is on a known network file system, where SQLite's locks cannot be trusted. */
bool kc_path_is_networked(const char *path);

/*
 * Whether metadata on the mount that holds `path` may be cached from elsewhere: a network file
 * system, or one served by FUSE or a hypervisor. Cheap when asked again.
 */
bool kc_mount_is_remote(uint64_t mount, uint64_t device, const char *path);
