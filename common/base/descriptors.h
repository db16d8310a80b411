#pragma once

#include <stdbool.h>
#include <sys/uio.h>
#include <unistd.h>

/* Closes all but the standard streams. It is safe after a fork. */
void kc_close_inherited(void);

/* Sends a message with a descriptor and, unless it is -1, a second. On failure, see errno. */
bool kc_send_fds(int socket_fd, struct iovec *pieces, size_t count, int fd, int second_fd);

/* Receives a message of just this size, with just one or two descriptors. */
bool kc_receive_fds(int socket_fd, void *bytes, size_t size, int *fds, size_t count);
