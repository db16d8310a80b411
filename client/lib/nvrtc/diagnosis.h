/* Reads the log of a failed build: could nvcc build it, and what would fix it? */
#pragma once

#include "common/cuda/arch.h"
#include "common/wire/wire.h"

struct kc_failed_build {
    const char *log; /* with real paths */
    struct kc_arch arch;
    struct kc_span own_folders;     /* FOLDER fields: the source's, then those of -I */
    struct kc_span toolkit_folders; /* likewise */
};

/*
 * Whether nvcc might build what NVRTC has refused. Only what is surely a mistake in the source
 * gives false, since a needless attempt costs time, and a missing one the result. `nvcc` may be
 * NULL.
 */
bool kc_diagnose_needs_nvcc(const struct kc_failed_build *build, const char *nvcc);

/* Appends a line that starts with "note: " for each fix that is known. */
void kc_diagnose_add_hints(struct kc_buffer *message, const struct kc_failed_build *build);
