/*
 * A work item: something that would block the loop, so another thread does it. That is one of
 * libuv's, unless the work needs an order or can hang: see thread_pool.h.
 */
#pragma once

#include <uv.h>

#include "common/base/list.h"

struct kc_work;

struct kc_work_type {
    /* On another thread, so it touches only what the item owns. */
    int (*run)(struct kc_work *work);

    /* On the loop, unless cancelled, with run()'s result and error message. May be NULL. */
    void (*done)(struct kc_work *work, int rc);

    /* Last, in any case. If it is NULL, done() may free the item or start it again. */
    void (*free)(struct kc_work *work);
};

/* Embedded in what it works on. */
struct kc_work {
    const struct kc_work_type *type;
    bool cancelled;
    int rc;
    char *message;

    union {
        uv_work_t request;
        struct { /* in a thread pool */
            struct kc_list link;
            bool queued;
            void *thread_data; /* run() may set it, for the next item on the same thread */
        };
    };
};

/* Runs the item on one of libuv's threads. */
void kc_work_start(struct kc_work *work, const struct kc_work_type *type, uv_loop_t *loop);

/* Keeps done() from being called, and run() too if it has not begun. */
void kc_work_cancel(struct kc_work *work);

/* For a thread pool: the thread's half of an item, and the loop's. */
void kc_work_run(struct kc_work *work);
void kc_work_finish(struct kc_work *work);
