#include "daemon/users/scheduler.h"

void kc_scheduler_init(struct kc_scheduler *scheduler)
{
    *scheduler = (struct kc_scheduler){0};
    kc_list_init(&scheduler->turns);
}

static struct kc_slot *choose(struct kc_scheduler *scheduler)
{
    for (size_t queue = 0; queue < KC_COUNT(((struct kc_user *)NULL)->queues); queue++) {
        struct kc_user *chosen = NULL;
        KC_LIST_EACH (user, &scheduler->turns, struct kc_user, turn)
            if (!kc_list_empty(&user->queues[queue]) && user->running < scheduler->jobs &&
                (!chosen || user->running < chosen->running))
                chosen = user;
        if (chosen)
            return KC_LIST_FIRST(&chosen->queues[queue], struct kc_slot, link);
    }
    return NULL;
}

static void dequeue(struct kc_scheduler *scheduler, struct kc_slot *slot)
{
    kc_list_remove(&slot->link);
    scheduler->queued--;
    if (kc_list_empty(&slot->user->queues[0]) && kc_list_empty(&slot->user->queues[1]))
        kc_list_remove(&slot->user->turn);
}

static void dispatch(struct kc_scheduler *scheduler)
{
    if (scheduler->dispatching)
        return;
    scheduler->dispatching = true;
    for (struct kc_slot *slot;
         scheduler->running < scheduler->jobs && (slot = choose(scheduler));) {
        dequeue(scheduler, slot);
        slot->state = KC_SLOT_RUNNING;
        slot->user->running++;
        scheduler->running++;
        kc_waiter_wake(slot->waiter);
    }
    scheduler->dispatching = false;
}

void kc_scheduler_set_jobs(struct kc_scheduler *scheduler, uint64_t jobs)
{
    scheduler->jobs = jobs;
    dispatch(scheduler);
}

void kc_scheduler_enqueue(struct kc_scheduler *scheduler, struct kc_slot *slot,
                          struct kc_user *user, bool background, struct kc_waiter *waiter)
{
    *slot = (struct kc_slot){.state = KC_SLOT_QUEUED, .user = user, .waiter = waiter};
    kc_list_append(&user->queues[background], &slot->link);
    if (!kc_list_linked(&user->turn))
        kc_list_append(&scheduler->turns, &user->turn);
    scheduler->queued++;
    dispatch(scheduler);
}

void kc_scheduler_promote(struct kc_slot *slot, bool background)
{
    if (slot->state == KC_SLOT_QUEUED)
        kc_list_prepend(&slot->user->queues[background], &slot->link);
}

void kc_scheduler_stall(struct kc_scheduler *scheduler, struct kc_slot *slot)
{
    if (slot->state != KC_SLOT_RUNNING)
        return;
    slot->state = KC_SLOT_STALLED;
    scheduler->running--;
    dispatch(scheduler);
}

void kc_scheduler_leave(struct kc_scheduler *scheduler, struct kc_slot *slot)
{
    enum kc_slot_state state = slot->state;
    slot->state = KC_SLOT_NONE;
    if (state == KC_SLOT_NONE)
        return;
    if (state == KC_SLOT_QUEUED) {
        dequeue(scheduler, slot);
        return;
    }
    slot->user->running--;
    scheduler->running -= state == KC_SLOT_RUNNING;
    if (kc_list_linked(&slot->user->turn))
        kc_list_append(&scheduler->turns, &slot->user->turn);
    dispatch(scheduler);
}
