/* The process's connections. One that is idle is used again, and a forked child drops them all. */
#pragma once

#include <sys/types.h>

#include "common/base/list.h"
#include "common/wire/link.h"

struct kc_pooled {
    struct kc_list in_pool;
    struct kc_link link; /* its fd is -1 in a forked child */
    bool idle;
    bool greeting; /* was sent, and its answer is still to be read */
    bool is_private;
    pid_t daemon_pid;        /* 0 in another pid namespace */
    struct kc_buffer socket; /* its path */
    uid_t uid;
    uint64_t inode;               /* tells whether the program has closed the descriptor */
    struct kc_buffer destination; /* KERNCACHE_SOCKET or KERNCACHE_DIR, when it was made */
};

/* An idle connection, or else a socket that is yet to be connected; `is_new` tells which. */
int kc_pool_acquire(struct kc_pooled **out, bool *is_new);

/* Both take NULL. Release it only between exchanges. */
void kc_pool_release(struct kc_pooled *pooled);
void kc_pool_close(struct kc_pooled *pooled);
