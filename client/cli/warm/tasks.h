/* The work of one `kerncache warm`. */
#pragma once

#include "client/cli/warm/task.h"

/* Zeroed is empty. */
struct kc_tasks {
    struct kc_task *items;
    size_t count;
    size_t capacity;
    json_t *seen; /* the entries, as keys */
};

void kc_tasks_deinit(struct kc_tasks *tasks);

/* `archs` is a list of strings. Unless it is empty, it takes the place of what an entry says. */
int kc_tasks_add_manifest(struct kc_tasks *tasks, const char *path, const json_t *archs);
int kc_tasks_add_kernel(struct kc_tasks *tasks, json_t *entry, const json_t *archs);

struct kc_task_counts {
    size_t built, cached, missing, uncached, failed;
};

struct kc_task_counts kc_tasks_count(const struct kc_tasks *tasks);
