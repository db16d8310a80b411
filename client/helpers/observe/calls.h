/* The system calls by which a command can depend on something, and what each one says. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/base/linux.h"

/*
 * Makes this process and its descendants wait at each such call, and with `traps_reads` whenever
 * they read from a descriptor: for their tracer, or if `notifies`, for the listener that this
 * returns. Negative if the kernel refuses.
 */
int kc_calls_trap(bool traps_reads, bool notifies);

/* `index` is what the filter has told the tracer. */
void kc_calls_report(pid_t thread, size_t index, const uint64_t *arguments);

void kc_calls_report_notified(pid_t thread, const struct seccomp_data *data);

/* Once the command has ended, which must have opened something: checks that this was seen. */
void kc_calls_finish(void);
