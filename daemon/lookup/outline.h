/*
 * An outline: enough of a spec, as fields, to tell later how another differs from it. The history
 * keeps it and bundles carry it, and docs/formats.md lists its fields. Any thread may call this.
 */
#pragma once

#include "common/cuda/spec.h"

/* Appends a few kilobytes at most for each tag. */
void kc_outline_spec(struct kc_buffer *out, const struct kc_spec *spec, const char *toolchain);
