#include "client/lib/ipc/memory_report.h"

#include "client/helpers/observe/protocol.h"
#include "client/lib/base/process_tree.h"
#include "common/fs/resources.h"

void kc_memory_report_put(struct kc_buffer *fields)
{
    struct kc_memory memory = kc_memory_measure();
    kc_put_number(fields, KC_TAG_CGROUP, memory.cgroup);
    kc_put_number(fields, KC_TAG_LIMIT_BYTES, memory.limit_bytes);
    kc_put_number(fields, KC_TAG_FREE_BYTES, memory.free_bytes);
}

int kc_memory_report_send(struct kc_link *link)
{
    KC_BUFFER(fields);
    kc_memory_report_put(&fields);
    kc_put_number(&fields, KC_TAG_CORES, kc_resources_measure().cores);
    /* The build around this one waits for it. A variable could be lost on the way here. */
    kc_put_number(&fields, KC_TAG_NESTED, kc_process_is_below(KC_OBSERVE_PROGRAM));
    int rc = kc_buffer_check(&fields);
    return rc < 0
               ? rc
               : kc_link_send(link, KC_MSG_HEARTBEAT, kc_buffer_span(&fields), (struct kc_span){0});
}
