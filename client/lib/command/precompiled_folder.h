/*
 * Where a user's precompiled headers lie on this node: one place for all jobs, whatever their
 * TMPDIR. Any of it may be deleted at any time. A source then reads the real header, and a
 * precompile stops.
 */
#pragma once

#include <stdint.h>

#include "common/base/buffer.h"

#define KC_PRECOMPILED_EMPTY "empty"    /* a folder that stays so */
#define KC_PRECOMPILED_PREFIX "header-" /* of the folder of each */

/* Appends its path. */
int kc_precompiled_folder(struct kc_buffer *out);

/* The bytes on disk, with those of one that is being made. */
uint64_t kc_precompiled_bytes(void);

/* Removes those that have not been used for so long, and gives their bytes. */
uint64_t kc_precompiled_remove(uint64_t idle_ms);

/* Leaves only the one that was used last. False if the disk is still too full for another. */
bool kc_precompiled_make_room(const char *folder);
