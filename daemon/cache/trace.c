#include "daemon/cache/trace.h"

#include "common/wire/wire.h"

void kc_trace_append(struct kc_buffer *trace, const struct kc_probe *probe)
{
    char *value = kc_put_room(trace, KC_TAG_PROBE, sizeof(probe->finding) + probe->path.size);
    if (value)
        memcpy(mempcpy(value, &probe->finding, sizeof(probe->finding)), probe->path.data,
               probe->path.size);
}

bool kc_trace_next(struct kc_span *rest, struct kc_probe *out)
{
    struct kc_field field;
    if (!kc_field_next(rest, &field) || field.value.size < sizeof(out->finding))
        return false;
    memcpy(&out->finding, field.value.data, sizeof(out->finding));
    out->path = kc_span_skip(field.value, sizeof(out->finding));
    return true;
}
