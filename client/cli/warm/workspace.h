/*
 * Where a recorded command runs. The folders that its job made lie in a temporary folder, which its
 * key does not show. What must be at its own path is left to written.h.
 */
#pragma once

#include <jansson.h>

#include "client/lib/command/scratch.h"

/* Zeroed is none. */
struct kc_workspace {
    struct kc_scratch scratch;
    json_t *entry;    /* with the paths of this run */
    json_t *in_place; /* its files outside the workspace, as in "written" */
    bool is_acquired;
};

/* Makes those of an entry's folders that were there before its job, and are missing here. */
int kc_workspace_prepare(const json_t *entry);

int kc_workspace_init(struct kc_workspace *workspace, const json_t *entry, const json_t *texts);
void kc_workspace_deinit(struct kc_workspace *workspace);

/* Adds a file besides the entry's "written". */
int kc_workspace_add(struct kc_workspace *workspace, const char *path, struct kc_span bytes);

/* Completes it. It may wait for another thread, so a thread acquires one at a time. */
int kc_workspace_acquire(struct kc_workspace *workspace);

bool kc_workspace_holds(const struct kc_workspace *workspace, const char *path);
int kc_workspace_put_working_folder(struct kc_buffer *out, const struct kc_workspace *workspace);
