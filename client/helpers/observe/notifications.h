/*
 * A faster way to hear of a system call than a ptrace stop: seccomp's notifications. Since
 * Linux 6.6 they wake each side on the other's core, and waking an idle core is most of a stop's
 * cost.
 *
 * A signal's handler can make a call that waits for its answer fail with EINTR. So this is only for
 * compilers, which expect no signal while they open files.
 */
#pragma once

#include <stdbool.h>

/* Before the fork. False if the kernel has no such wake-up. */
bool kc_notifications_init(void);

/* In the child, with its filter's descriptor, or -1 if it has none. */
void kc_notifications_hand_over(int listener_fd);

/* Reports calls, and lets them run, until there may be something to wait() for. */
void kc_notifications_serve(void);
