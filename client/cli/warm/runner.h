/* Does tasks on a pool of threads, each of which waits for one answer at a time. */
#pragma once

#include "client/cli/warm/tasks.h"

/* Both skip tasks that have failed already, and fail only if no task can be done at all. */
int kc_tasks_build(struct kc_tasks *tasks, struct kc_warming warming);
int kc_tasks_check(struct kc_tasks *tasks, struct kc_warming warming);

/* Builds only what a check finds missing, so that nothing counts as a hit. */
void kc_tasks_prefetch(struct kc_tasks *tasks, struct kc_warming warming);
