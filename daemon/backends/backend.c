#include "daemon/backends/backend.h"

bool kc_session_is_use_due(const struct kc_session *session, uint64_t used_ms, uint64_t now_ms)
{
    uint64_t resolution_ms =
        session->backend->use_resolution_ms
            ? session->backend->use_resolution_ms(session)
            : KC_MIN(KC_USE_RESOLUTION_MS, session->endpoint->retention_ms / 2);
    return now_ms > used_ms && now_ms - used_ms > resolution_ms;
}

/* Leaves room for what is written until the next sweep. Pinned objects go only past the limit. */
bool kc_session_evicts(const struct kc_session *session, uint64_t bytes, uint64_t used_ms,
                       uint64_t now_ms)
{
    uint64_t limit = session->endpoint->max_size, low_water = limit - limit / 8;
    bool is_pinned = used_ms > now_ms + KC_MINUTE_MS;
    return bytes > (is_pinned ? limit : low_water);
}

static int latest_first(const void *left, const void *right)
{
    const struct kc_listed *a = left, *b = right;
    return (a->used_ms < b->used_ms) - (a->used_ms > b->used_ms);
}

int kc_listed_append_latest(struct kc_buffer *out, struct kc_buffer *found)
{
    size_t count = found->size / sizeof(struct kc_listed);
    if (count > 1)
        qsort(found->data, count, sizeof(struct kc_listed), latest_first);
    kc_buffer_append(
        out, KC_SPAN(found->data, KC_MIN(count, (size_t)KC_MAX_INDEX) * sizeof(struct kc_listed)));
    return kc_buffer_check(out);
}
