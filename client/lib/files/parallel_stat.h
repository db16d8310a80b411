/* Answers a long STAT on several threads, the caller's among them. */
#pragma once

#include "client/lib/files/folders.h"
#include "client/lib/files/stat_reply.h"

/* Called often on the caller's thread, as long as any thread advances. An error ends the work. */
typedef int kc_progress_fn(void *context);

/*
 * Answers for all the PATH fields or for none. It is none if they are too few to be worth threads,
 * or if one cannot be stamped: the caller then stamps them itself, and so learns the cause. Only
 * `on_progress` can make it fail.
 */
int kc_parallel_stat(struct kc_stat_reply *reply, const struct kc_folders *folders,
                     struct kc_span paths, kc_progress_fn *on_progress, void *context);
