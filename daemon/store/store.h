/* The thread that owns the database, so that the loop never waits on a disk. */
#pragma once

#include "daemon/base/thread_pool.h"
#include "daemon/store/database.h"

/* Told on the loop, before the job's done(), what has left the database: NULL if everything has. */
typedef void kc_dropped_fn(void *context, const struct kc_dropped *dropped);

struct kc_store {
    struct kc_db *db;
    struct kc_thread_pool *thread;
    kc_dropped_fn *dropped;
    void *context;
    size_t open_jobs;
};

/* A work item that has the database. Embedded in what it works on. */
struct kc_store_job {
    void (*run)(struct kc_store_job *job, struct kc_db *db); /* on the store's thread */
    void (*done)(struct kc_store_job *job);                  /* on the loop; it frees the job */
    int rc; /* if run() sets it to an error, done() has the error's message */

    /* The store's. */
    struct kc_work work;
    struct kc_store *store;
    struct kc_buffer dropped;
    bool urgent, emptied;
};

/* The database is the thread's until kc_store_close(). */
int kc_store_open(struct kc_store *store, uv_loop_t *loop, struct kc_db *db, kc_dropped_fn *dropped,
                  void *context);

/* Call it once kc_store_is_idle(). The loop must run once more. */
void kc_store_close(struct kc_store *store);

/* Jobs run in order, except that reads go ahead of all others: a client waits for them. */
void kc_store_read(struct kc_store *store, struct kc_store_job *job);
void kc_store_write(struct kc_store *store, struct kc_store_job *job);

bool kc_store_is_idle(const struct kc_store *store);
