/* How a worker ended, for whoever started it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define KC_WORKER_PROGRAM "kerncache-worker"

/* The exit status of a worker in which an allocation failed. */
enum {
    KC_WORKER_OUT_OF_MEMORY = 12
};

/* Whether it ended by a signal from outside, as at the end of a job, and not by a fault of its own.
 */
bool kc_worker_was_killed(int status);

/* The error for a worker that ended with this wait status before it answered. */
int kc_worker_exit_error(int status, uint64_t memory_bytes);
