/* The system calls by which a command can depend on something, and what each one says. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/*
 * Makes this process and its descendants stop for their tracer at each such call, and with
 * `traps_reads` whenever they read from a descriptor. With `listener_fd`, they notify that
 * descriptor instead, unless it is set to -1. Returns as prctl() does.
 */
int kc_calls_trap(bool traps_reads, int *listener_fd);

/* Reports the call at which a thread has stopped. */
void kc_calls_report(pid_t thread);

/* Reports a call of which a thread has notified us. */
void kc_calls_report_number(pid_t thread, unsigned number, const uint64_t *arguments);
