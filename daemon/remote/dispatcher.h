/*
 * The threads that talk to the tier, and the loop's watch over them. They are not libuv's, because
 * a dead file server can hold a thread for ever. The loop gives a task up when its time is over,
 * whether or not its thread returns; and once the backend has failed or fallen silent, every task
 * fails at once until a probe in the background gets an answer.
 */
#pragma once

#include <uv.h>

#include "common/base/list.h"
#include "daemon/remote/backend.h"

struct kc_crew;
struct kc_task;

struct kc_task_type {
    bool bulky; /* such tasks have threads of their own, so that leases never queue behind them */

    /* On another thread, so it touches only what free() frees. */
    int (*run)(struct kc_task *task, struct kc_session *session);

    /*
     * Once, from the loop; may be NULL. After an error, kc_error_message() says why, and run() may
     * still be running, so its outputs must be left alone.
     */
    void (*done)(struct kc_task *task, int rc);

    /* After both, on any thread. */
    void (*free)(struct kc_task *task);
};

/* Embedded in what it works on. It is the crew's. */
struct kc_task {
    const struct kc_task_type *type;
    struct kc_list link;        /* in a queue, or among the finished */
    struct kc_list open_link;   /* until done() */
    struct kc_session *session; /* while it runs */
    bool returned;
    uint64_t deadline_ms;
    int rc;
    char *message;
};

/* Takes the site over, even on failure. */
int kc_crew_new(struct kc_crew **out, uv_loop_t *loop, struct kc_site *site);

/* Fails the open tasks. The loop must run once more. Takes NULL. */
void kc_crew_close(struct kc_crew *crew);

/* Takes the task over. It fails after `patience_ms`, even if the backend keeps answering. */
void kc_crew_submit(struct kc_crew *crew, struct kc_task *task, const struct kc_task_type *type,
                    uint64_t patience_ms);

/* Why the backend is of no use for now, or NULL. */
const char *kc_crew_outage(const struct kc_crew *crew);

bool kc_crew_is_idle(const struct kc_crew *crew);
