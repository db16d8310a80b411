/*
 * Follows the command by seccomp's notifications. They work under a debugger and where ptrace is
 * refused. Since Linux 6.6 they also wake each side on the other's core, and waking an idle core is
 * most of a ptrace stop's cost.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

bool kc_notifications_are_supported(void);

/*
 * Reports calls until the child ends, and returns its wait status, or -1. Its descendants are
 * killed then, or at a SIGTERM. If this process dies otherwise, their calls fail with ENOSYS.
 */
int kc_notifications_follow(pid_t child, int listener_fd);
