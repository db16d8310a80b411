/*
 * Stand-ins for the C and C++ headers that device code uses, which NVRTC lacks. They are part of
 * this library, and a build finds them under KC_FIXED_STANDARD as it would files, trace and all.
 */
#pragma once

#include "common/base/span.h"

/* Returns the header's number, which counts from 1, or 0 if there is none of that name. */
size_t kc_standard_header_find(struct kc_span *text, const char *name);
