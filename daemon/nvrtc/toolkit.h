/* The headers that come with one of the daemon's toolchains, as the daemon itself sees them. */
#pragma once

#include "daemon/base/work.h"
#include "daemon/nvrtc/registry.h"

/* Whether a fixed path such as /kerncache/toolkit-0/cuda_fp16.h is one of them, there or not. */
bool kc_toolkit_covers(const struct kc_toolchain *toolchain, const char *fixed_path);

/* What is there as of the watch's latest sync, or NULL if that takes a look at the disk. */
const struct kc_local_file *kc_toolkit_recall(struct kc_registry *registry,
                                              struct kc_toolchain *toolchain,
                                              struct kc_span fixed_path);

/* The bytes with this digest, if a recent compile read them there. Else NULL data. */
struct kc_span kc_toolkit_recall_text(const struct kc_toolchain *toolchain,
                                      struct kc_span fixed_path, const struct kc_digest *digest);

/* A look at some of them. */
struct kc_toolkit_look {
    struct kc_errand errand;
    struct kc_registry *registry;
    struct kc_toolchain *toolchain;
    uint64_t generation;
    void (*done)(void *owner, struct kc_toolkit_look *look, int rc);

    struct kc_buffer paths; /* PATH fields */
    bool wants_bytes;       /* of the only path */
    struct kc_buffer bytes;
    struct kc_toolkit_find {
        struct kc_local_file file;
        bool watched;
    } finds[];
};

/* Takes `paths` over. NULL when out of memory. The look is freed after done(), or disowned. */
struct kc_toolkit_look *
kc_toolkit_look(struct kc_registry *registry, struct kc_toolchain *toolchain,
                struct kc_buffer *paths, bool wants_bytes,
                void (*done)(void *owner, struct kc_toolkit_look *look, int rc), void *owner);
