/* Threads that share out a long list of paths with the caller, and stamp it a stretch at a time. */
#pragma once

#include "client/lib/files/folders.h"
#include "client/lib/files/stat_reply.h"

/* Called often on the caller's thread, but not while all are stuck. An error ends the work. */
typedef int kc_pulse_fn(void *context);

/*
 * Answers for all the PATH fields, or for none if they are too few to share, or one of them cannot
 * be stamped: the caller's own attempt then names the cause. Fails only as `pulse` does.
 */
int kc_parallel_stat(struct kc_stat_reply *tally, const struct kc_folders *folders,
                     struct kc_span paths, kc_pulse_fn *pulse, void *context);
