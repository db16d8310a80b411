/* The resource limits and the priority that a private daemon inherits from the job that starts it.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct kc_limits_order {
    bool is_tighter, is_looser; /* in some respect; it can be both */
};

/* How another process compares with this one. What cannot be read counts as equal. */
struct kc_limits_order kc_limits_compare(pid_t pid);

/* Lifts this process's limits and restores the usual priority, as far as it has the right to. */
void kc_limits_lift(void);
