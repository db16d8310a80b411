/* The system calls by which a command can depend on something, and what each one says. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * Makes this process and its descendants stop for their tracer at each such call, and with
 * `traps_reads` whenever they read from a descriptor. Returns as prctl() does.
 */
int kc_calls_trap(bool traps_reads);

/* Reports the call at which a thread has stopped. */
void kc_calls_report(pid_t thread);
