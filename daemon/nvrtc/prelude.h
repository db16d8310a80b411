/* A source's prelude: the #include lines that it starts with. They can be compiled ahead. */
#pragma once

#include "common/cuda/spec.h"

/*
 * Appends a spec that has only the prelude for its source, and nothing else of the source's but its
 * folder. False if there is no prelude, or the request is one that a precompiled header could
 * alter.
 */
bool kc_prelude_spec(struct kc_buffer *out, const struct kc_spec *spec);

/* Whether a text in a prelude's reach may do what a precompiled header cannot carry over. */
bool kc_prelude_is_spoiled_by(struct kc_span text);
