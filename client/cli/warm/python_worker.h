/* A Python process that builds tasks, one at a time. kerncache/_cache/worker.py is its side. */
#pragma once

#include <stdio.h>

#include "client/cli/warm/task.h"

struct kc_python_worker {
    pid_t pid;
    FILE *link;
    int errors; /* a file in memory */
};

/*
 * `python` is as for kc_cli_exec_python(). An idle worker ends with this process, and a busy one
 * after its task; or at once, and even with this thread, if `ends_with_thread`.
 */
int kc_python_worker_new(struct kc_python_worker **out, const char *python, const char *module,
                         bool ends_with_thread);
void kc_python_worker_free(struct kc_python_worker *worker);
KC_DEFINE_CLEANUP(struct kc_python_worker *, kc_python_worker_free)

/* Fills in the task as a kc_task_fn does. After KC_ECRASH, the worker is of no more use. */
int kc_python_worker_ask(struct kc_python_worker *worker, const json_t *question,
                         struct kc_task *task);
