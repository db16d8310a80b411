/* Waiting for an event on the loop. To stop waiting, remove the link. */
#pragma once

#include "common/base/list.h"
#include "daemon/base/errors.h"

struct kc_waiter {
    struct kc_list link;
    void (*wake)(struct kc_waiter *waiter);
};

static inline void kc_waiter_wake(struct kc_waiter *waiter)
{
    kc_error_forget();
    waiter->wake(waiter);
    kc_error_forget();
}

/* Wakes those that wait now, in order. Each may wait again, here or elsewhere, or end another. */
static inline void kc_waiters_wake(struct kc_list *waiters)
{
    struct kc_list woken;
    kc_list_init(&woken);
    kc_list_splice(&woken, waiters);
    for (struct kc_waiter *waiter; (waiter = KC_LIST_FIRST(&woken, struct kc_waiter, link));) {
        kc_list_remove(&waiter->link);
        kc_waiter_wake(waiter);
    }
}
