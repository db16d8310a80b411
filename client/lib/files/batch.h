/* Requests that are all asked about one moment, so that each path is looked at only once. */
#pragma once

#include <pthread.h>

#include "client/lib/files/stamper.h"

/* Any number of threads may share one. */
struct kc_batch {
    pthread_mutex_t mutex;
    struct kc_map stamps;
};

#define KC_BATCH_INIT                                                                              \
    {                                                                                              \
        .mutex = PTHREAD_MUTEX_INITIALIZER                                                         \
    }

void kc_batch_deinit(struct kc_batch *batch);

/* As kc_stamper_stamp(), which is all that it is if `batch` is NULL. */
int kc_batch_stamp(struct kc_batch *batch, struct kc_stamper *stamper, struct kc_stamp *out,
                   const char *path);
