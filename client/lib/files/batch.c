#include "client/lib/files/batch.h"

struct known {
    struct kc_stamp stamp;
    char path[];
};

void kc_batch_deinit(struct kc_batch *batch)
{
    kc_map_free_values(&batch->stamps);
}

static void remember(struct kc_batch *batch, const struct kc_stamp *stamp, struct kc_span path)
{
    struct known *known = malloc(sizeof(*known) + path.size);
    if (!known)
        return;
    known->stamp = *stamp;
    memcpy(known->path, path.data, path.size);
    pthread_mutex_lock(&batch->mutex);
    if (kc_map_get(&batch->stamps, path) ||
        kc_map_put(&batch->stamps, KC_SPAN(known->path, path.size), known) < 0)
        free(known);
    pthread_mutex_unlock(&batch->mutex);
}

int kc_batch_stamp(struct kc_batch *batch, struct kc_stamper *stamper, struct kc_stamp *out,
                   const char *path)
{
    if (!batch)
        return kc_stamper_stamp(stamper, out, path);
    pthread_mutex_lock(&batch->mutex);
    const struct known *known = kc_map_get(&batch->stamps, kc_span_text(path));
    pthread_mutex_unlock(&batch->mutex);
    if (known) {
        *out = known->stamp;
        return 0;
    }
    int rc = kc_stamper_stamp(stamper, out, path);
    if (rc == 0)
        remember(batch, out, kc_span_text(path));
    return rc;
}
