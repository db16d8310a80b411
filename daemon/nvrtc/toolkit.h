/* The headers that come with one of the daemon's toolchains, as the daemon itself sees them. */
#pragma once

#include "daemon/base/work.h"
#include "daemon/nvrtc/registry.h"

/* Whether a fixed path such as /kerncache/toolkit-0/cuda_fp16.h is one of them, there or not. */
bool kc_toolkit_covers(const struct kc_toolchain *toolchain, const char *fixed_path);

/* What is there as of the watch's latest sync, or NULL if that takes reading the disk. */
const struct kc_local_file *kc_toolkit_cached(struct kc_registry *registry,
                                              struct kc_toolchain *toolchain,
                                              struct kc_span fixed_path);

/* The bytes with this digest, if a recent compile read them there. Else NULL data. */
struct kc_span kc_toolkit_cached_text(const struct kc_toolchain *toolchain,
                                      struct kc_span fixed_path, const struct kc_digest *digest);

/* Reading some of them, off the loop. */
struct kc_toolkit_read {
    struct kc_work work;
    struct kc_registry *registry;
    struct kc_toolchain *toolchain;
    uint64_t generation;
    void (*done)(void *owner, struct kc_toolkit_read *read, int rc);
    void *owner;

    struct kc_buffer paths; /* PATH fields */
    bool wants_bytes;       /* of the only path */
    struct kc_buffer bytes;
    struct kc_toolkit_result {
        struct kc_local_file file;
        bool watched;
    } results[];
};

/* Takes `paths` over. NULL when out of memory. It is freed after done(), or once cancelled. */
struct kc_toolkit_read *
kc_toolkit_read_start(struct kc_registry *registry, struct kc_toolchain *toolchain,
                      struct kc_buffer *paths, bool wants_bytes,
                      void (*done)(void *owner, struct kc_toolkit_read *read, int rc), void *owner);
