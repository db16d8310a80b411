/* Putting into one line how a request differs from an earlier one. Any thread may call these. */
#pragma once

#include "common/cuda/spec.h"
#include "daemon/store/history.h"
#include "daemon/users/causes.h"

/* Appends an outline of a few kilobytes at most. */
void kc_outline_spec(struct kc_buffer *out, const struct kc_spec *spec, const char *toolchain);

/* Appends why `earlier`, which may be NULL, does not serve for `now`. */
enum kc_cause kc_reason_for(struct kc_buffer *out, const struct kc_past_build *now,
                            const struct kc_past_build *earlier);
