#pragma once

#include <stdbool.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/base/linux.h"

/* Closes all but the standard streams. Kernels before 5.9 lack the call that does it at once. */
static inline void kc_close_inherited(void)
{
    if (syscall(__NR_close_range, STDERR_FILENO + 1, ~0U, 0) < 0)
        for (long fd = sysconf(_SC_OPEN_MAX); fd > STDERR_FILENO; fd--)
            close((int)fd);
}

/* Sends a message with a descriptor and, unless it is -1, a second. On failure, see errno. */
bool kc_send_fds(int socket_fd, struct iovec *pieces, size_t count, int fd, int second_fd);

/* Receives a message of just this size, with just one or two descriptors. */
bool kc_receive_fds(int socket_fd, void *bytes, size_t size, int *fds, size_t count);
