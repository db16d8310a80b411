#include "client/lib/core/heartbeat.h"

#include <errno.h>
#include <sys/socket.h>

#include "client/lib/base/process.h"
#include "client/lib/base/process_tree.h"
#include "client/lib/ipc/memory_report.h"
#include "common/base/clock.h"

#define MEASURING_INTERVAL_MS 200

static void send_beat(const struct kc_heartbeat *heartbeat, const struct kc_buffer *fields)
{
    struct kc_frame_header header =
        kc_frame_header(KC_MSG_HEARTBEAT, fields->failed ? 0 : fields->size);
    struct iovec parts[] = {{&header, sizeof(header)}, {fields->data, header.size}};
    /* A frame this short is never sent in part. */
    sendmsg(heartbeat->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = KC_COUNT(parts)},
            MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void put_peak(const struct kc_heartbeat *heartbeat, struct kc_buffer *fields)
{
    kc_put_number(fields, KC_TAG_PEAK_BYTES, heartbeat->peak_bytes);
    kc_put_number(fields, KC_TAG_COMPLETE, heartbeat->complete);
}

static void measure(struct kc_heartbeat *heartbeat, struct kc_buffer *fields)
{
    struct kc_process_tree tree = {0};
    if (heartbeat->command)
        tree = kc_process_tree_measure(heartbeat->command);
    heartbeat->peak_bytes = KC_MAX(heartbeat->peak_bytes, tree.used_bytes / heartbeat->shares);
    if (tree.is_stopped)
        return; /* without reports the daemon stops counting it */
    kc_memory_report_put(fields);
    kc_put_number(fields, KC_TAG_USED_BYTES, tree.used_bytes);
    put_peak(heartbeat, fields);
}

static void *beat(void *argument)
{
    struct kc_heartbeat *heartbeat = argument;
    pthread_mutex_lock(&heartbeat->lock);
    while (!heartbeat->stopping) {
        struct timespec due = kc_timespec_of_ms(kc_now_ms() + heartbeat->interval_ms);
        if (pthread_cond_timedwait(&heartbeat->stopped, &heartbeat->lock, &due) != ETIMEDOUT)
            continue;
        KC_BUFFER(fields);
        if (heartbeat->measures)
            measure(heartbeat, &fields);
        send_beat(heartbeat, &fields);
    }
    pthread_mutex_unlock(&heartbeat->lock);
    return NULL;
}

int kc_heartbeat_start(struct kc_heartbeat *heartbeat, int fd, struct kc_span terms)
{
    *heartbeat = (struct kc_heartbeat){
        .fd = fd,
        .interval_ms = KC_MAX(kc_get_number(terms, KC_TAG_INTERVAL_MS), 10U),
        .measures = kc_get_number(terms, KC_TAG_MEASURE),
        .shares = (unsigned)KC_MAX(kc_get_number(terms, KC_TAG_SHARES), 1U),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    if (heartbeat->measures)
        heartbeat->interval_ms = KC_MIN(heartbeat->interval_ms, MEASURING_INTERVAL_MS);
    kc_condition_init(&heartbeat->stopped);

    int rc = kc_process_start_thread(&heartbeat->thread, beat, heartbeat);
    if (rc == 0)
        heartbeat->pid = getpid();
    return rc;
}

void kc_heartbeat_stop(struct kc_heartbeat *heartbeat)
{
    if (heartbeat->pid != getpid())
        return;
    pthread_mutex_lock(&heartbeat->lock);
    heartbeat->stopping = true;
    pthread_cond_signal(&heartbeat->stopped);
    pthread_mutex_unlock(&heartbeat->lock);
    pthread_join(heartbeat->thread, NULL);
    heartbeat->pid = 0;
    if (!heartbeat->measures)
        return;
    KC_BUFFER(fields);
    put_peak(heartbeat, &fields);
    send_beat(heartbeat, &fields);
}

void kc_heartbeat_begin_command(struct kc_heartbeat *heartbeat, pid_t command)
{
    if (!heartbeat->measures)
        return;
    pthread_mutex_lock(&heartbeat->lock);
    heartbeat->command = command;
    heartbeat->complete = false;
    pthread_mutex_unlock(&heartbeat->lock);
}

void kc_heartbeat_end_command(struct kc_heartbeat *heartbeat, uint64_t peak_bytes, bool succeeded)
{
    if (!heartbeat->measures)
        return;
    pthread_mutex_lock(&heartbeat->lock);
    heartbeat->command = 0;
    heartbeat->peak_bytes = KC_MAX(heartbeat->peak_bytes, peak_bytes);
    heartbeat->complete = succeeded;
    pthread_mutex_unlock(&heartbeat->lock);
}
