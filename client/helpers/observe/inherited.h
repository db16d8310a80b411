/* The caller's descriptors that the command gets. No trace can hold what comes through them. */
#pragma once

#include <stdbool.h>

/* Takes stock of `input_fd` and of this process's inheritable descriptors. False if it has none. */
bool kc_inherited_init(int input_fd);

/* The command is about to use the file that this link in /proc leads to. */
void kc_inherited_check(const char *link);

/* Whether the path is the FIFO of make's jobserver, which is named anew for each run. */
bool kc_inherited_is_jobserver(const char *path);
