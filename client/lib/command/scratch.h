/* The temporary folders of one build. */
#pragma once

#include "client/lib/command/environment.h"

/* Zeroed is none. */
struct kc_scratch {
    struct kc_buffer root;
    struct kc_buffer files;   /* its TMPDIR, and the place for inputs that are not traced */
    struct kc_buffer working; /* an empty folder to run in. What is sought there is traced. */

    /* Empty folders at the head of each search path. What is sought there is what was searched. */
    struct kc_buffer first[KC_SEARCH_COUNT];
};

/* `parent` is a folder, or NULL for TMPDIR. */
int kc_scratch_init(struct kc_scratch *scratch, const char *parent);

/* Removes the folders, with all that is in them. */
void kc_scratch_deinit(struct kc_scratch *scratch);

/* Writes `name` in `files`, with any folders that it lies in. */
int kc_scratch_write(const struct kc_scratch *scratch, const char *name, struct kc_span bytes);

/* As rm -r. */
void kc_remove_tree(const char *path);
