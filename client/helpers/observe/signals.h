/*
 * A call that waits for the answer to its notification fails with EINTR if a signal's handler
 * without SA_RESTART runs meanwhile. A shell then takes a file for absent, though the trace has it.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/*
 * A thread is about to set the handler at `action`. That of SIGCHLD gets SA_RESTART, which the
 * program cannot tell from a child that ends just before its call.
 */
void kc_signals_see_handler(pid_t thread, int number, uint64_t action);

/* It is about to send this signal or have it sent. With such a handler for it, nothing is cached.
 */
void kc_signals_see_sender(int number);
