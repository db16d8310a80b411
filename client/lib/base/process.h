/* Locking, threads and child programs that are safe in the caller's process, which may fork(). */
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include "common/base/buffer.h"

/* Guards all that the library keeps between calls. It is held only briefly, and across fork(). */
void kc_process_lock(void);
void kc_process_unlock(void);

/* The thread blocks all signals, which are the program's to handle. */
int kc_process_start_thread(pthread_t *out, void *(*run)(void *), void *argument);

/*
 * Starts one of kerncache's programs, arguments[0], with default signals and `fd` as its standard
 * input. Its standard error is `fd` too if `wants_errors`, and all else is discarded.
 */
int kc_process_spawn(pid_t *out, char *const arguments[], char *const environment[], int fd,
                     bool wants_errors);

/* Its wait status, or 0 if the program reaps its children itself. */
int kc_process_reap(pid_t pid);
