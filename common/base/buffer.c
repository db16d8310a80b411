#include "common/base/buffer.h"

#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>

#include "common/base/error.h"

enum {
    FIRST_CAPACITY = 512,
    READ_BYTES = 64 << 10,
    POPULATED_BYTES = 128 << 10,
};

/* Since Linux 5.14. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

void kc_buffer_deinit(struct kc_buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct kc_buffer){0};
}

void kc_buffer_truncate(struct kc_buffer *buffer, size_t size)
{
    if (size < buffer->size) {
        buffer->size = size;
        buffer->data[size] = '\0';
    }
}

void kc_populate(char *bytes, size_t size)
{
    size_t lead = (uintptr_t)bytes % (size_t)getpagesize();
    madvise(bytes - lead, lead + size, MADV_POPULATE_WRITE);
}

void *kc_buffer_extend(struct kc_buffer *buffer, size_t size)
{
    if (size > SIZE_MAX / 4)
        buffer->failed = true;
    if (buffer->failed)
        return NULL;

    size_t needed = buffer->size + size + 1;
    if (!buffer->data || needed > buffer->capacity) {
        size_t capacity = KC_MAX(needed, KC_MAX(2 * buffer->capacity, (size_t)FIRST_CAPACITY));
        char *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
        if (size >= POPULATED_BYTES)
            kc_populate(data + buffer->size, size);
    }
    char *added = buffer->data + buffer->size;
    buffer->size += size;
    added[size] = '\0';
    return added;
}

void kc_buffer_append(struct kc_buffer *buffer, struct kc_span bytes)
{
    void *added = kc_buffer_extend(buffer, bytes.size);
    if (added && bytes.size > 0)
        memcpy(added, bytes.data, bytes.size);
}

void kc_buffer_printf(struct kc_buffer *buffer, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0) {
        buffer->failed = true;
        return;
    }
    kc_buffer_append(buffer, KC_SPAN(text, (size_t)size));
    free(text);
}

int kc_buffer_read(struct kc_buffer *buffer, int fd, size_t limit)
{
    size_t start = buffer->size;
    while (buffer->size - start <= limit) {
        size_t before = buffer->size;
        void *room = kc_buffer_extend(buffer, READ_BYTES);
        if (!room)
            return kc_fail_memory();
        ssize_t count = read(fd, room, READ_BYTES);
        kc_buffer_truncate(buffer, before + (size_t)KC_MAX(count, 0));
        if (count == 0)
            return 0;
        if (count < 0 && errno != EINTR)
            return kc_fail(KC_EIO, "%m");
    }
    return kc_fail(KC_ELIMIT, "it is larger than the limit of %zu bytes", limit);
}

int kc_buffer_check(const struct kc_buffer *buffer)
{
    return buffer->failed ? kc_fail_memory() : 0;
}
