/* kerncache run --summary: the events of a job (see lib/core/events.h), in a few lines. */
#pragma once

#include "common/base/buffer.h"

/* Zeroed is none. */
struct kc_summary {
    struct kc_buffer folder;
    struct kc_buffer outer_folder;   /* of a `run --summary` around this one, or empty */
    struct kc_buffer recheck_folder; /* empty without --recheck */
};

void kc_summary_deinit(struct kc_summary *summary);

/* Makes the folder, beside the manifest if that is not NULL, and names it in the environment. */
int kc_summary_begin(struct kc_summary *summary, const char *manifest, bool rechecks);

/* Prints it on standard error, and removes the folder. False if a recheck has failed. */
bool kc_summary_end(const struct kc_summary *summary);
