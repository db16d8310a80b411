/*
 * Paths in a trace that this library answers for, and not the file system: the stand-in standard
 * headers, the listings of folders, what a name resolves to in a search path, and the two below.
 * The daemon takes them for files.
 */
#pragma once

#include "common/fs/stamp.h"
#include "common/wire/protocol.h"

/* What follows the first is the file's text. After the second comes a path, whose mtime it holds.
 */
#define KC_VALUE_ROOT KC_FIXED_ROOT "value/"
#define KC_MTIME_ROOT KC_FIXED_ROOT "mtime"

/* False for any other path. */
bool kc_virtual_file_stamp(struct kc_stamp *out, const char *path);

/* As kc_stamp_path(), kc_stamp_read() and kc_stamp_load(), for a file that may be virtual. */
int kc_file_stamp(struct kc_stamp *out, const char *path);
int kc_file_read(struct kc_stamp *out, const char *path, kc_chunk_fn *consume, void *context);
int kc_file_load(struct kc_stamp *out, const char *path, struct kc_buffer *bytes);
