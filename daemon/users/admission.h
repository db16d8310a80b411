/*
 * Which of the builds by the caller fit into memory. Each user has a pool for each cgroup, with a
 * queue of its own, so that the numbers that a client reports reach no other user.
 */
#pragma once

#include <uv.h>

#include "common/fs/resources.h"
#include "daemon/base/waiter.h"
#include "daemon/users/user.h"

/* A build that has not been heard of for so long is suspended, and is passed over. */
#define KC_ADMISSION_SILENCE_MS 4000

/* What a user's earlier builds needed. A sibling is the same command on another source. */
struct kc_peaks {
    uint64_t own_bytes;     /* or 0 */
    uint64_t sibling_bytes; /* the most */
    uint64_t siblings;
};

/* Zeroed is in no pool. The owner fills in the first part. */
struct kc_reservation {
    struct kc_waiter *waiter; /* is woken once it is granted, unless that is at once */
    pid_t pid;
    uint64_t command; /* the same for siblings */
    uint64_t guess_bytes;
    struct kc_peaks peaks;
    bool alone; /* it takes the whole pool */
    uint64_t wanted_shares, cores;

    struct kc_memory_pool *pool;
    struct kc_list link;
    uint64_t shares;                 /* how many times its estimate is granted, or 0 */
    uint64_t used_bytes, peak_bytes; /* of its processes now, and of one share so far */
    uint64_t heard_ms;
};

/* Grants it, or puts it at the end of the queue. */
int kc_admission_enter(struct kc_reservation *reservation, struct kc_user *user, uv_loop_t *loop,
                       const struct kc_memory *memory);

/* Takes what its client has measured. `memory` may be NULL. */
void kc_admission_report(struct kc_reservation *reservation, const struct kc_memory *memory,
                         uint64_t used_bytes, uint64_t peak_bytes);

/* From any state to none. Its siblings in the pool learn of the peak of a `complete` build. */
void kc_admission_leave(struct kc_reservation *reservation, bool complete);

/* What is to be set aside for it. */
uint64_t kc_reservation_bytes(const struct kc_reservation *reservation);

/* The process of the oldest build that runs in its pool, or 0. */
pid_t kc_reservation_blocker(const struct kc_reservation *reservation);

static inline bool kc_reservation_is_queued(const struct kc_reservation *reservation)
{
    return reservation->pool && reservation->shares == 0;
}
