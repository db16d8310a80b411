/* A FORK message with its descriptors, on a socket that keeps messages apart. */
#pragma once

#include "common/base/span.h"

struct kc_order {
    char frame[256];
    size_t size;
    int socket_fd;
    int pch_fd; /* or -1 */
};

/* Waits for one. False if the peer has hung up. The caller owns the descriptors. */
bool kc_order_receive(struct kc_order *out, int fd);
bool kc_order_pass_on(const struct kc_order *order, int fd);

struct kc_span kc_order_fields(const struct kc_order *order);
