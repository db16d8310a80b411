/* Which file systems other machines can write to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum kc_locality {
    KC_LOCAL,
    KC_MAYBE_NETWORKED, /* FUSE, virtiofs, 9P and every type that is not listed */
    KC_NETWORKED,
};

/*
 * Locks and sockets hold only where `path` is local. A root file system that is not known to be
 * networked counts as that: fuse-overlayfs, gVisor and Kata give each container its own.
 */
enum kc_locality kc_path_locality(const char *path);

/*
 * Whether metadata on the mount that holds `path` may be cached from elsewhere, as it may on any
 * type that is not listed as local. Cheap when asked again.
 */
bool kc_mount_is_remote(uint64_t mount, uint64_t device, const char *path);
