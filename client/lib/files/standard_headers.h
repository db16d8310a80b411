/*
 * Stand-ins for the C and C++ headers that device code uses, which NVRTC lacks. They are part of
 * this library, and a build finds them under KC_FIXED_STANDARD as it would files, trace and all.
 */
#pragma once

#include "common/fs/stamp.h"

/* False for a path outside the stand-ins' folder, which is for the file system to answer. */
bool kc_stand_in_stamp(struct kc_stamp *out, const char *path);

/* As kc_stamp_path(), kc_stamp_read() and kc_stamp_load(), for a stand-in or a file. */
int kc_header_stamp(struct kc_stamp *out, const char *path);
int kc_header_read(struct kc_stamp *out, const char *path, kc_chunk_fn *consume, void *context);
int kc_header_load(struct kc_stamp *out, const char *path, struct kc_buffer *bytes);
