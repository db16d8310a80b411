/* A spec: the part of a request that decides the artifact, as fields. Its bytes go into the key. */
#pragma once

#include "common/cuda/arch.h"
#include "common/wire/wire.h"
#include "kerncache.h"

enum kc_spec_kind {
    KC_SPEC_NVRTC = 1,
    KC_SPEC_RECIPE = 2, /* opaque, and built by the caller */
};

/* The part of a verbatim artifact with the log as NVRTC gives it: ptxas leaves NULs in it. */
#define KC_EXACT_LOG_PART "log"

struct kc_spec {
    struct kc_span fields; /* options, expressions and headers are read from here */
    enum kc_spec_kind kind;
    const char *name;
    struct kc_span source; /* or the recipe */
    struct kc_arch arch;   /* zeroed for a recipe */
    enum kc_output output;

    /*
     * A program's own call of NVRTC, to be answered as NVRTC would: nothing is added or changed,
     * and the artifact has a part for each output. NULL otherwise.
     */
    const char *working_folder;
};

/* Checks all of it, limits and options included. The result borrows from `fields`. */
int kc_spec_parse(struct kc_spec *out, struct kc_span fields);

/* 0 if the artifact is well formed and, where it is a cubin, for the spec's architecture. */
int kc_spec_check_artifact(const struct kc_spec *spec, struct kc_span artifact);

/* Whether an artifact only says why its build cannot be cached. It counts as no build and no hit.
 */
bool kc_artifact_is_refusal(struct kc_span artifact);

/* "cubin", "ptx" or "ltoir": the name of the part that holds this output. */
const char *kc_output_name(enum kc_output output);

/* Appends a warning if the code, which is followed by a NUL, holds no kernel. */
void kc_output_warn_if_empty(struct kc_buffer *log, const char *source_name, enum kc_output output,
                             struct kc_span code);
