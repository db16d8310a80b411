/* The system calls by which a command can depend on something, and what each one says. */
#pragma once

#include <sys/types.h>

/* Makes this process and its descendants stop for their tracer at each such call. As prctl(). */
int kc_calls_trap(void);

/* Reports the call at which a thread has stopped. */
void kc_calls_report(pid_t thread);

/* Reports what the kernel has opened for a new program: its interpreter and its loader. */
void kc_calls_report_exec(pid_t thread);
