/*
 * Which task is next. With a cluster tier, small entries are first looked up, many at a time, and
 * only the missing ones wait for a builder. A task whose lease another node has is put off, so
 * nodes that warm one manifest divide it among them. The caller holds a lock.
 */
#pragma once

#include "client/cli/warm/tasks.h"

struct kc_queue {
    struct kc_list to_fetch, to_build;
    struct kc_list put_off;
    size_t unfinished;

    bool divides; /* among nodes */
    unsigned jobs, compilers;
    unsigned building;
    bool builds_are_quick;
    size_t collisions; /* with other nodes, since the last round of lookups */
    uint64_t progress_ms;
};

/* Tasks that have failed are left out. In a check, the builders only look the other entries up. */
int kc_queue_init(struct kc_queue *queue, struct kc_tasks *tasks, const struct kc_warming *warming,
                  bool has_tier);

/* Both give NULL if there is none for now. `no_wait` is for struct kc_warming. */
struct kc_task *kc_queue_take_fetch(struct kc_queue *queue);
struct kc_task *kc_queue_take_build(struct kc_queue *queue, bool *no_wait);

/* Both take a task back with its result, and this thread's message. True if it is finished. */
bool kc_queue_end_fetch(struct kc_queue *queue, struct kc_task *task, int rc);
bool kc_queue_end_build(struct kc_queue *queue, struct kc_task *task, int rc, bool no_wait);
