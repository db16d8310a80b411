/* The thread that owns the database, so that the loop never waits on a disk. */
#pragma once

#include <uv.h>

#include "common/base/list.h"
#include "daemon/store/database.h"

struct kc_store;

/* Embedded in what it works on. */
struct kc_store_job {
    struct kc_list link;
    void (*run)(struct kc_store_job *job, struct kc_db *db); /* on the store's thread */
    void (*done)(struct kc_store_job *job);                  /* on the loop; it frees the job */

    /* The store's. */
    struct kc_buffer dropped;
    bool emptied;
};

/* Told on the loop, before the job's done(), what has left the database: NULL if everything has. */
typedef void kc_dropped_fn(void *context, const struct kc_dropped *dropped);

/* The database is the thread's until kc_store_close(). */
int kc_store_new(struct kc_store **out, uv_loop_t *loop, struct kc_db *db, kc_dropped_fn *dropped,
                 void *context);

/* Call it once kc_store_is_idle(). The loop must run once more to free it. Takes NULL. */
void kc_store_close(struct kc_store *store);

/* Jobs run in order, except that reads go ahead of all others: a client waits for them. */
void kc_store_read(struct kc_store *store, struct kc_store_job *job);
void kc_store_write(struct kc_store *store, struct kc_store_job *job);

bool kc_store_is_idle(const struct kc_store *store);
