/*
 * The two places where the toolkit's headers keep NVRTC from taking a source as nvcc does. Their
 * text is patched line for line, so that logs and line info stay right.
 */
#pragma once

#include "common/base/buffer.h"

/*
 * On Linux, and so with nvcc, int64_t is long, which shows in a kernel's name and in overloads. A
 * few of the toolkit's headers tell NVRTC that it is long long. A source that uses standard headers
 * gets Linux's types throughout; any other is left alone.
 */
enum kc_integers {
    KC_INTEGERS_OPEN,
    KC_INTEGERS_LINUX,
    KC_INTEGERS_TOOLKIT, /* its headers came first */
};

/*
 * Whether a path among the stand-ins is sure to be absent, as they have no folder but sys. They are
 * searched before the toolkit, so this keeps hundreds of probes out of a trace.
 */
bool kc_is_no_stand_in(const char *path);

/* Takes each header in turn, and fills `patched` if it must change. */
void kc_toolkit_patch(enum kc_integers *integers, const char *path, const char *text,
                      struct kc_buffer *patched);
