/* A FORK message with its descriptors, on a socket that keeps messages apart. */
#pragma once

#include "common/base/span.h"

struct kc_fork_message {
    char frame[256];
    size_t size;
    int socket_fd;
    int pch_fd; /* or -1 */
};

/* Waits for one. False if the peer has hung up. The caller owns the descriptors. */
bool kc_fork_message_receive(struct kc_fork_message *out, int fd);
bool kc_fork_message_pass_on(const struct kc_fork_message *message, int fd);

struct kc_span kc_fork_message_fields(const struct kc_fork_message *message);
