/* Takes what a child program prints. A pipe, since one that opens /dev/stderr truncates a file. */
#pragma once

#include "common/base/buffer.h"

struct kc_stream {
    int fd; /* or -1, before it is opened and after its end */
    struct kc_buffer bytes;
    bool is_cut_short;
};

/* Of each stream. What follows is dropped. */
#define KC_MAX_STREAM_BYTES ((size_t)4 << 20)

/* A terminal is like this process's standard error, so that the child's messages have colours. */
int kc_stream_open(struct kc_stream *stream, int *writing_fd, bool is_terminal);
void kc_stream_deinit(struct kc_stream *stream);

/* Does not wait. Returns how many bytes it took. */
size_t kc_stream_read(struct kc_stream *stream);

/* Takes all that has been written so far. */
void kc_stream_drain(struct kc_stream *stream);
