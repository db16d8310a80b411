/*
 * Stamps a run of paths as kc_file_stamp() would, but walks to a folder once and not for each file
 * in it, and lets an absent folder answer for all below it. It serves one run, since it never
 * checks a folder again.
 */
#pragma once

#include <pthread.h>

#include "common/base/map.h"
#include "common/fs/stamp.h"

/* Lets many runs, on any threads, stamp each path only once. It never sees a later change. */
struct kc_stamp_cache {
    pthread_mutex_t lock;
    struct kc_map stamps;
};

void kc_stamp_cache_deinit(struct kc_stamp_cache *cache);

/* Zeroed is ready. */
struct kc_stamper {
    struct kc_stamp_cache *cache; /* or NULL */
    struct kc_map folders;
    struct kc_stamper_folder *open[16]; /* few, as they count against the program's limit */
    size_t opened;
};

void kc_stamper_deinit(struct kc_stamper *stamper);
int kc_stamper_stamp(struct kc_stamper *stamper, struct kc_stamp *out, const char *path);
