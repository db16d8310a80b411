/*
 * Bytes that grow, always followed by a NUL. A failed allocation sticks, so that a run of appends
 * needs one check at its end. A zeroed buffer is empty.
 */
#pragma once

#include "common/base/cleanup.h"
#include "common/base/span.h"

struct kc_buffer {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
};

#define KC_BUFFER(name) KC_CLEANUP(kc_buffer_deinit) struct kc_buffer name = {0}

void kc_buffer_deinit(struct kc_buffer *buffer);

/* Shortens the contents to `size` bytes and keeps the memory. */
void kc_buffer_truncate(struct kc_buffer *buffer, size_t size);

/* Adds `size` bytes for the caller to fill in. Returns them, or NULL. */
void *kc_buffer_extend(struct kc_buffer *buffer, size_t size);

void kc_buffer_append(struct kc_buffer *buffer, struct kc_span bytes);
void kc_buffer_printf(struct kc_buffer *buffer, const char *format, ...) KC_PRINTF(2, 3);

/* Appends all that is left to read, or fails with KC_ELIMIT after `limit` bytes. */
int kc_buffer_read(struct kc_buffer *buffer, int fd, size_t limit);

/* 0, or KC_ENOMEM if anything was lost. */
int kc_buffer_check(const struct kc_buffer *buffer);

static inline const char *kc_buffer_text(const struct kc_buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

static inline bool kc_buffer_is_text(const struct kc_buffer *buffer)
{
    return strlen(kc_buffer_text(buffer)) == buffer->size;
}

static inline struct kc_span kc_buffer_span(const struct kc_buffer *buffer)
{
    return KC_SPAN(kc_buffer_text(buffer), buffer->size);
}

static inline struct kc_buffer kc_buffer_move(struct kc_buffer *buffer)
{
    struct kc_buffer moved = *buffer;
    *buffer = (struct kc_buffer){0};
    return moved;
}

/* Faults pages in for writing, which costs half as much all at once as one by one. */
void kc_populate(char *bytes, size_t size);
