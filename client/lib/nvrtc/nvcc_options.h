/* A command line as people write it for nvcc or NVRTC, turned into one for each of the two. */
#pragma once

#include "common/cuda/arch.h"
#include "common/wire/wire.h"

#define KC_DEFINE_OPTION "--define-macro="
#define KC_UNDEFINE_OPTION "--undefine-macro="
#define KC_FOLDER_OPTION "--include-path="
#define KC_PRE_INCLUDE_OPTION "--pre-include="

/*
 * The lists are OPTION fields, one word for each option: its long name, and any "=value". An
 * unknown option keeps its spelling, and is for nvcc alone, which runs in the caller.
 */
struct kc_translation {
    struct kc_buffer nvrtc;
    struct kc_buffer nvcc;
    struct kc_arch arch;    /* zeroed if no option names one */
    const char *needs_nvcc; /* the name of an option that NVRTC cannot honour, or NULL */
    const char *needs_nvrtc;
};

void kc_translation_deinit(struct kc_translation *translation);

/* Reads the OPTION fields of `words` into a zeroed `out`. KC_EINVAL names an option it refuses. */
int kc_options_translate(struct kc_translation *out, struct kc_span words);
