/*
 * The tier in a folder on a shared file system. Below KC_FOLDER_NAME, by the first byte of a name:
 *
 *     ab/NAME             an object
 *     ab/SHELF/NAME       an object on a shelf
 *     ab/SHELF/lease.N    the lease; number N + 1 takes over when N has expired
 *
 * A file is written once, under a draft's name, and renamed. Its modification time is its last use,
 * or the end of its pin. Nothing is locked.
 */
#pragma once

#include <sys/stat.h>

#include "daemon/remote/backend.h"

/* Nothing outside it is ever removed, whatever folder the URL names. */
#define KC_FOLDER_NAME "kerncache-tier-" KC_TIER_VERSION

/* A node sweeps each time that it has written this share of the size. */
#define KC_SWEEPS_PER_SIZE 64

/* What a file takes at least, however small it is. */
#define KC_FOLDER_BLOCK_BYTES 4096
#define KC_FOLDER_ENTRY_BYTES                                                                      \
    (UINT64_C(3) * KC_FOLDER_BLOCK_BYTES) /* a shelf, a card and a piece */

/* Evicts down to the site's size. */
int kc_folder_sweep(struct kc_session *session);

static inline uint64_t kc_modified_ms(const struct stat *status)
{
    return (uint64_t)status->st_mtim.tv_sec * 1000 + (uint64_t)status->st_mtim.tv_nsec / 1000000;
}
