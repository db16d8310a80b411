/* The files that nvcc is given for a source, in a scratch folder. */
#pragma once

#include "client/lib/command/scratch.h"
#include "client/lib/nvrtc/source.h"

/* Deep, so that #include "../x.h" in a source from memory stays in the scratch folder. */
#define KC_NVCC_MAIN "in/a/deep/and/empty/folder/source.cu"
#define KC_NVCC_HEADERS "from-memory"

/* Whether nvcc reads the source where it lies, and not a copy. */
bool kc_nvcc_reads_in_place(const struct kc_source *source);

/* The header of --pre-include: absolute if the working folder has it, else to be searched for. */
void kc_nvcc_put_pre_include(struct kc_buffer *out, const struct kc_source *source,
                             const char *name);

int kc_nvcc_write_inputs(const struct kc_scratch *scratch, const struct kc_source *source);

/* Appends EXPRESSION and LOWERED fields, and the PTX without what was added to learn them. */
int kc_nvcc_take_names(struct kc_buffer *names, struct kc_buffer *clean_ptx, const char *ptx,
                       struct kc_span spec_fields);

/* Appends nvcc's log without KC_NVCC_MAIN, a file that the user has never seen. */
void kc_nvcc_put_log(struct kc_buffer *out, const struct kc_source *source, const char *log);
