#include "daemon/base/blob.h"

struct kc_blob *kc_blob_new(size_t size)
{
    struct kc_blob *blob = malloc(sizeof(*blob) + size);
    if (blob) {
        atomic_init(&blob->references, 1);
        blob->size = size;
    }
    return blob;
}

struct kc_blob *kc_blob_copy(struct kc_span bytes)
{
    struct kc_blob *blob = kc_blob_new(bytes.size);
    if (blob && bytes.size > 0)
        memcpy(blob->data, bytes.data, bytes.size);
    return blob;
}

struct kc_blob *kc_blob_ref(struct kc_blob *blob)
{
    if (blob)
        atomic_fetch_add(&blob->references, 1);
    return blob;
}

void kc_blob_unref(struct kc_blob *blob)
{
    if (blob && atomic_fetch_sub(&blob->references, 1) == 1)
        free(blob);
}
