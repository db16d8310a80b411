/* A source's prelude: the #include lines that it starts with. They can be compiled ahead. */
#pragma once

#include "common/cuda/spec.h"

/*
 * Appends a spec that has only the prelude for its source, and nothing else of the source's but its
 * folder. False if there is no prelude, or the request is one that a precompiled header could
 * alter.
 */
bool kc_prelude_spec(struct kc_buffer *out, const struct kc_spec *spec);

/* Whether a file that the prelude includes may have an effect that a precompiled header loses. */
bool kc_prelude_is_unsafe_with(struct kc_span text);
