#include "daemon/store/store.h"

static int run_job(struct kc_work *work)
{
    struct kc_store_job *job = KC_CONTAINER(work, struct kc_store_job, work);
    struct kc_db *db = job->store->db;
    if (!job->urgent)
        kc_db_restore(db);
    job->run(job, db);
    kc_db_reset(db);
    job->dropped = kc_buffer_move(&db->dropped);
    job->emptied = db->emptied;
    db->emptied = false;
    return job->rc;
}

static void run_job_cb(struct kc_work *work, int rc)
{
    (void)rc;
    struct kc_store_job *job = KC_CONTAINER(work, struct kc_store_job, work);
    struct kc_store *store = job->store;
    if (job->emptied)
        store->dropped(store->context, NULL);
    for (size_t i = 0; i < job->dropped.size / sizeof(struct kc_dropped); i++)
        store->dropped(store->context, (struct kc_dropped *)job->dropped.data + i);
    kc_buffer_deinit(&job->dropped);
    store->open_jobs--;
    job->done(job);
}

int kc_store_open(struct kc_store *store, uv_loop_t *loop, struct kc_db *db, kc_dropped_fn *dropped,
                  void *context)
{
    *store = (struct kc_store){.db = db, .dropped = dropped, .context = context};
    return kc_thread_pool_new(&store->thread, loop, 1, 1, NULL);
}

void kc_store_close(struct kc_store *store)
{
    kc_thread_pool_close(KC_TAKE(store->thread));
}

static void submit(struct kc_store *store, struct kc_store_job *job, bool urgent)
{
    static const struct kc_work_type type = {.run = run_job, .done = run_job_cb};
    store->open_jobs++;
    job->store = store;
    job->urgent = urgent;
    kc_thread_pool_submit(store->thread, &job->work, &type, urgent);
}

void kc_store_read(struct kc_store *store, struct kc_store_job *job)
{
    submit(store, job, true);
}

void kc_store_write(struct kc_store *store, struct kc_store_job *job)
{
    submit(store, job, false);
}

bool kc_store_is_idle(const struct kc_store *store)
{
    return store->open_jobs == 0;
}
