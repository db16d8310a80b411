/* A client, as the kernel names it, and the way to it. */
#pragma once

#include "daemon/users/channel.h"

struct kc_peer {
    struct kc_channel *channel;
    struct kc_user *user;
    pid_t pid;
};
