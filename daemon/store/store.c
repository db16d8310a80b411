#include "daemon/store/store.h"

#include <pthread.h>

#include "common/base/error.h"

struct kc_store {
    struct kc_db *db;
    pthread_t thread;
    uv_async_t finished_signal;
    kc_dropped_fn *dropped;
    void *context;
    size_t open_jobs; /* the loop's */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t submitted;
    struct kc_list reads, writes, finished;
    bool closing;
};

static struct kc_store_job *take_job(struct kc_store *store)
{
    pthread_mutex_lock(&store->lock);
    while (!store->closing && kc_list_empty(&store->reads) && kc_list_empty(&store->writes))
        pthread_cond_wait(&store->submitted, &store->lock);
    struct kc_list *queue = kc_list_empty(&store->reads) ? &store->writes : &store->reads;
    struct kc_store_job *job = KC_LIST_FIRST(queue, struct kc_store_job, link);
    if (job)
        kc_list_remove(&job->link);
    pthread_mutex_unlock(&store->lock);
    return job;
}

static void *serve(void *argument)
{
    struct kc_store *store = argument;
    struct kc_db *db = store->db;
    for (struct kc_store_job *job; (job = take_job(store));) {
        job->run(job, db);
        kc_db_settle(db);
        job->dropped = kc_buffer_move(&db->dropped);
        job->emptied = db->emptied;
        db->emptied = false;

        pthread_mutex_lock(&store->lock);
        kc_list_append(&store->finished, &job->link);
        pthread_mutex_unlock(&store->lock);
        uv_async_send(&store->finished_signal);
    }
    return NULL;
}

static void finished_cb(uv_async_t *signal)
{
    struct kc_store *store = KC_CONTAINER(signal, struct kc_store, finished_signal);
    struct kc_list finished;
    kc_list_init(&finished);
    pthread_mutex_lock(&store->lock);
    kc_list_splice(&finished, &store->finished);
    pthread_mutex_unlock(&store->lock);

    KC_LIST_EACH (job, &finished, struct kc_store_job, link) {
        kc_list_remove(&job->link);
        if (job->emptied)
            store->dropped(store->context, NULL);
        for (size_t i = 0; i < job->dropped.size / sizeof(struct kc_dropped); i++)
            store->dropped(store->context, (struct kc_dropped *)job->dropped.data + i);
        kc_buffer_deinit(&job->dropped);
        store->open_jobs--;
        job->done(job);
    }
}

static void close_cb(uv_handle_t *handle)
{
    free(KC_CONTAINER(handle, struct kc_store, finished_signal));
}

int kc_store_new(struct kc_store **out, uv_loop_t *loop, struct kc_db *db, kc_dropped_fn *dropped,
                 void *context)
{
    struct kc_store *store = malloc(sizeof(*store));
    if (store)
        *store = (struct kc_store){.db = db,
                                   .dropped = dropped,
                                   .context = context,
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .submitted = PTHREAD_COND_INITIALIZER};
    if (!store || uv_async_init(loop, &store->finished_signal, finished_cb) < 0) {
        free(store);
        return kc_fail_memory();
    }
    kc_list_init(&store->reads);
    kc_list_init(&store->writes);
    kc_list_init(&store->finished);
    int error = pthread_create(&store->thread, NULL, serve, store);
    if (error) {
        uv_close((uv_handle_t *)&store->finished_signal, close_cb);
        return kc_fail(KC_EIO, "cannot start the store's thread: %s", strerror(error));
    }
    *out = store;
    return 0;
}

void kc_store_close(struct kc_store *store)
{
    if (!store)
        return;
    pthread_mutex_lock(&store->lock);
    store->closing = true;
    pthread_cond_signal(&store->submitted);
    pthread_mutex_unlock(&store->lock);
    pthread_join(store->thread, NULL);
    uv_close((uv_handle_t *)&store->finished_signal, close_cb);
}

static void submit(struct kc_store *store, struct kc_list *queue, struct kc_store_job *job)
{
    store->open_jobs++;
    pthread_mutex_lock(&store->lock);
    kc_list_append(queue, &job->link);
    pthread_mutex_unlock(&store->lock);
    pthread_cond_signal(&store->submitted);
}

void kc_store_read(struct kc_store *store, struct kc_store_job *job)
{
    submit(store, &store->reads, job);
}

void kc_store_write(struct kc_store *store, struct kc_store_job *job)
{
    submit(store, &store->writes, job);
}

bool kc_store_is_idle(const struct kc_store *store)
{
    return store->open_jobs == 0;
}
