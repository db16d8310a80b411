/*
 * A lease's heartbeat, which has a thread since the caller's is busy with the build. If the daemon
 * has reserved memory for the build, each beat says how much is in use.
 */
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/base/span.h"

/* Zeroed has not started. */
struct kc_heartbeat {
    pid_t pid; /* of the process that has the thread, or 0 */
    pthread_t thread;
    int fd;
    uint64_t interval_ms;
    bool measures;
    unsigned shares; /* of memory that the build has got. A peak is that of one share */

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t stopped;
    bool stopping;
    pid_t command; /* or 0 */
    uint64_t peak_bytes;
    bool complete;
};

/* `terms` are the fields of LEASE. */
int kc_heartbeat_start(struct kc_heartbeat *heartbeat, int fd, struct kc_span terms);

/* Sends the final peak. It may be called again. */
void kc_heartbeat_stop(struct kc_heartbeat *heartbeat);

/*
 * The build is this process and its descendants, until it ends. A spike can fall between two beats,
 * so the caller then adds the peak of the largest one.
 */
void kc_heartbeat_begin_command(struct kc_heartbeat *heartbeat, pid_t command);
void kc_heartbeat_end_command(struct kc_heartbeat *heartbeat, uint64_t peak_bytes, bool succeeded);
