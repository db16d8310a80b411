/*
 * A worker's part in a precompiled header, which it either makes or starts from. Along with NVRTC's
 * file goes a description of all else that reading the prelude leaves behind in a worker.
 */
#pragma once

#include <stdint.h>

#include "daemon/worker/nvrtc.h"

struct kc_worker_pch {
    int fd;              /* a memfd */
    uint64_t room_bytes; /* how much may be written to it; 0 if it is to be read */
};

/*
 * A header loads only at the address where it was made, so the zygote has NVRTC choose one
 * for all of its workers. False if this NVRTC cannot precompile.
 */
bool kc_pch_reserve_heap(const struct kc_nvrtc *nvrtc);

/* For a worker that has no header, so that the heap counts against no limit. */
void kc_pch_release_heap(const struct kc_nvrtc *nvrtc);

/* Gives NVRTC the files that it needs. Call it before entering the sandbox. */
int kc_pch_preopen_files(const struct kc_worker_pch *pch);

/* Gives the prelude with lines after it that compile only if it leaves no #pragma pack in force. */
const char *kc_pch_add_check(const char *prelude);

/* The options to add, up to a NULL. */
const char *const *kc_pch_options(const struct kc_worker_pch *pch);

/* Removes NVRTC's notice that it made or used the header. False unless the log starts so. */
bool kc_pch_strip_notice(const struct kc_worker_pch *pch, const char *source_name,
                         struct kc_buffer *log);

/* Whether what was just made holds this name of its source, as from a pasted __BASE_FILE__. */
bool kc_pch_holds_name(const struct kc_worker_pch *pch, const char *name);
