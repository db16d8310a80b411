/* A daemon that is out of reach costs a program one line, and no wait for each of its kernels. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether the daemon is to be left alone for now. */
bool kc_outage_is_on(void);

/* After an attempt that began at `started_ms`, and has left its failure in kc_error_message(). */
void kc_outage_begin(uint64_t started_ms);
