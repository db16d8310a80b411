/* Shared bytes that never change once filled in. Any thread may hold a reference. */
#pragma once

#include <stdatomic.h>

#include "common/base/cleanup.h"
#include "common/base/span.h"

struct kc_blob {
    atomic_uint references;
    size_t size;
    char data[];
};

/* For the caller to fill in. NULL when out of memory. */
struct kc_blob *kc_blob_new(size_t size);
struct kc_blob *kc_blob_copy(struct kc_span bytes);

/* Both take NULL. */
struct kc_blob *kc_blob_ref(struct kc_blob *blob);
void kc_blob_unref(struct kc_blob *blob);
KC_DEFINE_CLEANUP(struct kc_blob *, kc_blob_unref)

static inline struct kc_span kc_blob_span(const struct kc_blob *blob)
{
    return blob ? KC_SPAN(blob->data, blob->size) : KC_SPAN("", 0);
}
