/* Threads that share out a long list of paths with the caller, and stamp it a stretch at a time. */
#pragma once

#include "client/lib/folders.h"
#include "client/lib/tally.h"

/* Called often on the caller's thread, but not while all are stuck. An error ends the work. */
typedef int kc_pulse_fn(void *context);

/*
 * Answers for all the PATH fields, or for none if they are too few to share, or one of them cannot
 * be stamped: the caller's own attempt then names the cause. Fails only as `pulse` does.
 */
int kc_scouts_answer(struct kc_tally *tally, const struct kc_folders *folders, struct kc_span paths,
                     kc_pulse_fn *pulse, void *context);
