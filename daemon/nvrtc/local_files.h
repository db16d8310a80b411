/* Looking at the daemon's own files, which are those of its toolchains. Not for the loop. */
#pragma once

#include "common/fs/stamp.h"
#include "daemon/cache/memo.h"

struct kc_local_file {
    struct kc_stamp stamp;
    struct kc_digest digest; /* of a regular file */
};

/* Reads the file only if the memo does not know it, or `bytes` is not NULL and wants them. */
int kc_local_file_examine(struct kc_local_file *out, struct kc_memo *memo, const char *path,
                          struct kc_buffer *bytes);

/*
 * The real path of a fixed one such as /kerncache/toolkit-0/cuda_fp16.h, given FOLDER fields.
 * False if it would lead out of the folders: a source must not make the daemon open anything else.
 */
bool kc_toolkit_resolve(struct kc_buffer *out, struct kc_span folders, const char *fixed_path);
