/* The journal record of a CUDA source: enough for `warm` to make the same request elsewhere. */
#pragma once

#include "client/lib/core/record.h"

/* `added` is one more name expression, or NULL. */
void kc_recording_begin_source(struct kc_recording *recording, const struct kc_request *request,
                               const char *added);

/* This thread's source was built by this nvcc, in this environment. */
void kc_recording_see_nvcc(const char *path, const char *const *environment, bool in_place);

/* Saves it again, with its toolchain and the files that the job wrote. `result` may be NULL. */
void kc_recording_end_source(struct kc_recording *recording, const struct kc_result *result);
