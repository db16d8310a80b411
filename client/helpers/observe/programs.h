/* The programs that the command runs, and the files that the kernel opens for them. */
#pragma once

#include <sys/types.h>

/* The command is about to execute an absolute path, where there may be nothing. */
void kc_programs_report_attempt(const char *path);

/* A thread has just become a new program. */
void kc_programs_report_start(pid_t thread);

/*
 * No notification says that, so it is told from the next call. The first is for a thread that is
 * about to execute, the second for a thread at any call.
 */
void kc_programs_expect_start(pid_t thread);
void kc_programs_check_start(pid_t thread);
