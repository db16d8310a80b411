/* The confinement of a worker: no files, no network, no other process, and bounded memory. */
#pragma once

#include <stdint.h>

#include "common/base/buffer.h"

/* Compiles the system call filter. Done once, before any worker is forked. */
int kc_sandbox_prepare(struct kc_buffer *filter);

/* Confines this process for good, allowing `memory_bytes` more than it has now. */
int kc_sandbox_enter(struct kc_span filter, uint64_t memory_bytes);
