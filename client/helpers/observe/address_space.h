/* The memory of the command's threads. The kernel guards it as it does an attach by ptrace. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Each fails for a dead thread or a bad address, and else also makes the command uncacheable. */
bool kc_address_space_read(pid_t thread, uint64_t address, void *out, size_t size);
bool kc_address_space_write(pid_t thread, uint64_t address, void *bytes, size_t size);

/* Whether that is permitted, in a child that this process has forked. */
bool kc_address_space_permits(pid_t child, bool writes);
