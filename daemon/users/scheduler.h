/* Who compiles next: interactive builds before background ones, then the least served user. */
#pragma once

#include "daemon/base/waiter.h"
#include "daemon/users/user.h"

enum kc_slot_state {
    KC_SLOT_NONE,
    KC_SLOT_QUEUED,
    KC_SLOT_RUNNING,
    KC_SLOT_STALLED, /* waits for its client, so it counts against its user but takes no core */
};

/* Zeroed is NONE. */
struct kc_slot {
    enum kc_slot_state state;
    struct kc_list link;
    struct kc_user *user;
    struct kc_waiter *waiter;
};

struct kc_scheduler {
    uint64_t jobs;
    uint64_t running;
    uint64_t queued;
    struct kc_list turns; /* users with queued builds, the least recently served first */
    bool dispatching;
};

void kc_scheduler_init(struct kc_scheduler *scheduler);
void kc_scheduler_set_jobs(struct kc_scheduler *scheduler, uint64_t jobs);

/* The waiter is woken once the slot is RUNNING, perhaps before this returns. */
void kc_scheduler_enqueue(struct kc_scheduler *scheduler, struct kc_slot *slot,
                          struct kc_user *user, bool background, struct kc_waiter *waiter);

/* Puts a slot that is QUEUED at the head of one of its user's queues. */
void kc_scheduler_promote(struct kc_slot *slot, bool background);
void kc_scheduler_stall(struct kc_scheduler *scheduler, struct kc_slot *slot);

/* From any state to NONE. */
void kc_scheduler_leave(struct kc_scheduler *scheduler, struct kc_slot *slot);
