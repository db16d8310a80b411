/*
 * The tier in a folder on a shared file system. Below KC_TIER_ROOT, by the first byte of a name:
 *
 *     ab/NAME             an object
 *     ab/INDEX/NAME       an object in an index
 *     ab/INDEX/lease.N    the lease; number N + 1 takes over when N has expired
 *
 * A file is written once, under a temporary name, and renamed. Its modification time is its last
 * use, or the end of its pin. Nothing is locked.
 */
#pragma once

#include <sys/stat.h>

#include "daemon/backends/address.h"

/* While NFS makes a file with O_EXCL, the server keeps the call's identifier in its mtime. */
static inline uint64_t kc_modified_ms(const struct stat *status)
{
    struct timespec time = status->st_size == 0 ? status->st_ctim : status->st_mtim;
    return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_nsec / 1000000;
}
