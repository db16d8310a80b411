/* What /proc says of a process's descendants, and of this one's ancestors. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct kc_process_tree {
    uint64_t used_bytes; /* resident, less the pages of files */
    bool is_stopped;     /* one of them is, by a signal */
};

/* Of `root` and all below it. */
struct kc_process_tree kc_process_tree_measure(pid_t root);

/* Whether an ancestor runs the program of this name. */
bool kc_process_is_below(const char *program);
