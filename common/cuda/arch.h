/* GPU architectures, and the code that is built for them. */
#pragma once

#include "common/base/span.h"

struct kc_arch {
    unsigned number; /* 90 for compute capability 9.0 */
    char name[12];   /* "sm_90", "sm_90a" */
};

struct kc_arch kc_arch_of(unsigned number);

/*
 * Takes "sm_90", "sm90", "compute_90", "90" and "9.0", in either case, each also with a or f.
 * PyTorch's "+PTX" may follow, and names the same architecture.
 */
int kc_arch_parse(struct kc_arch *out, const char *text);

/* The architecture number in a cubin's ELF header, or 0 if this is no cubin. */
unsigned kc_cubin_arch(struct kc_span cubin);

/* Whether a cubin defines a __global__ function. */
bool kc_cubin_has_kernel(struct kc_span cubin);
