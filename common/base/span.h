/* Borrowed bytes. */
#pragma once

#include <stdbool.h>
#include <string.h>

struct kc_span {
    const char *data;
    size_t size;
};

#define KC_SPAN(data, size) ((struct kc_span){(const char *)(data), (size)})
#define KC_SPAN_OF(object) KC_SPAN(&(object), sizeof(object))

static inline struct kc_span kc_span_text(const char *text)
{
    return KC_SPAN(text, strlen(text));
}

static inline struct kc_span kc_span_skip(struct kc_span span, size_t count)
{
    return KC_SPAN(span.data + count, span.size - count);
}

static inline bool kc_span_equal(struct kc_span a, struct kc_span b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* What follows `prefix` in `text`, or NULL if the text starts otherwise. */
static inline const char *kc_text_after(const char *text, const char *prefix)
{
    size_t size = strlen(prefix);
    return strncmp(text, prefix, size) == 0 ? text + size : NULL;
}
