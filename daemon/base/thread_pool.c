#include "daemon/base/thread_pool.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/error.h"

#define IDLE_THREAD_MS (20 * KC_SECOND_MS)
#define STACK_BYTES (1 << 20) /* hundreds of the usual would fill a login node's ulimit -v */
#define CLOSE_WAIT_MS 100     /* for idle threads to end */

struct kc_thread_pool {
    size_t min_threads, max_threads;
    void (*free_thread_data)(void *data);
    uv_async_t finished_signal;

    pthread_mutex_t lock; /* guards the rest, and the items' links */
    pthread_cond_t submitted, thread_ended;
    struct kc_list queues[2], finished; /* the second queue is the urgent one */
    size_t queued, threads, idle_threads;
    unsigned references; /* by the handle and the threads */
    bool closed;
};

static void unref_and_unlock(struct kc_thread_pool *pool)
{
    bool last = --pool->references == 0;
    pthread_mutex_unlock(&pool->lock);
    if (last)
        free(pool);
}

/* With the lock held, as are the next three. False once the time is over. */
static bool wait_until(struct kc_thread_pool *pool, pthread_cond_t *condition, uint64_t end_ms)
{
    struct timespec end = kc_timespec_of_ms(end_ms);
    return pthread_cond_timedwait(condition, &pool->lock, &end) == 0;
}

static void dequeue(struct kc_thread_pool *pool, struct kc_work *work)
{
    kc_list_remove(&work->link);
    work->queued = false;
    pool->queued--;
}

/* NULL if the thread is to end. */
static struct kc_work *take_work(struct kc_thread_pool *pool)
{
    uint64_t end_ms = kc_now_ms() + IDLE_THREAD_MS;
    pool->idle_threads++;
    while (!pool->closed && pool->queued == 0) {
        if (pool->threads <= pool->min_threads)
            pthread_cond_wait(&pool->submitted, &pool->lock);
        else if (!wait_until(pool, &pool->submitted, end_ms))
            break;
    }
    pool->idle_threads--;
    struct kc_list *queue = &pool->queues[!kc_list_empty(&pool->queues[1])];
    struct kc_work *work = KC_LIST_FIRST(queue, struct kc_work, link);
    if (work)
        dequeue(pool, work);
    return work;
}

static void hand_back(struct kc_thread_pool *pool, struct kc_work *work)
{
    if (pool->closed) {
        kc_work_finish(work);
        return;
    }
    kc_list_append(&pool->finished, &work->link);
    uv_async_send(&pool->finished_signal);
}

static void *serve(void *argument)
{
    struct kc_thread_pool *pool = argument;
    sigset_t signals;
    sigfillset(&signals);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);

    void *data = NULL;
    pthread_mutex_lock(&pool->lock);
    for (struct kc_work *work; (work = take_work(pool));) {
        pthread_mutex_unlock(&pool->lock);
        work->thread_data = data;
        kc_work_run(work);
        data = work->thread_data;
        pthread_mutex_lock(&pool->lock);
        hand_back(pool, work);
    }
    if (data)
        pool->free_thread_data(data);
    pool->threads--;
    pthread_cond_signal(&pool->thread_ended);
    unref_and_unlock(pool);
    return NULL;
}

/* With the lock held. Gives 0 or an errno value. */
static int start_thread(struct kc_thread_pool *pool)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int error = pthread_create(&thread, &attributes, serve, pool);
    pthread_attr_destroy(&attributes);
    if (error)
        return error;
    pthread_detach(thread);
    pool->threads++;
    pool->references++;
    return 0;
}

static void finished_cb(uv_async_t *signal)
{
    struct kc_thread_pool *pool = KC_CONTAINER(signal, struct kc_thread_pool, finished_signal);
    struct kc_list finished;
    kc_list_init(&finished);
    pthread_mutex_lock(&pool->lock);
    kc_list_splice(&finished, &pool->finished);
    pthread_mutex_unlock(&pool->lock);

    KC_LIST_EACH (work, &finished, struct kc_work, link)
        kc_work_finish(work);
}

int kc_thread_pool_new(struct kc_thread_pool **out, uv_loop_t *loop, size_t min_threads,
                       size_t max_threads, void (*free_thread_data)(void *data))
{
    struct kc_thread_pool *pool = malloc(sizeof(*pool));
    if (pool)
        *pool = (struct kc_thread_pool){.min_threads = min_threads,
                                        .max_threads = max_threads,
                                        .free_thread_data = free_thread_data,
                                        .lock = PTHREAD_MUTEX_INITIALIZER,
                                        .references = 1};
    if (!pool || uv_async_init(loop, &pool->finished_signal, finished_cb) < 0) {
        free(pool);
        return kc_fail_memory();
    }
    kc_condition_init(&pool->submitted);
    kc_condition_init(&pool->thread_ended);
    kc_list_init(&pool->queues[0]);
    kc_list_init(&pool->queues[1]);
    kc_list_init(&pool->finished);

    int error = 0;
    pthread_mutex_lock(&pool->lock);
    while (!error && pool->threads < min_threads)
        error = start_thread(pool);
    pthread_mutex_unlock(&pool->lock);
    if (error) {
        kc_thread_pool_close(pool);
        return kc_fail(KC_EIO, "cannot start a thread: %s", strerror(error));
    }
    *out = pool;
    return 0;
}

static void close_cb(uv_handle_t *handle)
{
    struct kc_thread_pool *pool = KC_CONTAINER(handle, struct kc_thread_pool, finished_signal);
    finished_cb(&pool->finished_signal);
    pthread_mutex_lock(&pool->lock);
    unref_and_unlock(pool);
}

void kc_thread_pool_close(struct kc_thread_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closed = true;
    pthread_cond_broadcast(&pool->submitted);
    uint64_t end_ms = kc_now_ms() + CLOSE_WAIT_MS;
    while (pool->threads > 0 && wait_until(pool, &pool->thread_ended, end_ms))
        ;
    pthread_mutex_unlock(&pool->lock);
    uv_close((uv_handle_t *)&pool->finished_signal, close_cb);
}

void kc_thread_pool_submit(struct kc_thread_pool *pool, struct kc_work *work,
                           const struct kc_work_type *type, bool urgent)
{
    *work = (struct kc_work){.type = type, .queued = true};
    pthread_mutex_lock(&pool->lock);
    kc_list_append(&pool->queues[urgent], &work->link);
    if (++pool->queued > pool->idle_threads && pool->threads < pool->max_threads)
        start_thread(pool);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->submitted);
}

void kc_thread_pool_cancel(struct kc_thread_pool *pool, struct kc_work *work)
{
    pthread_mutex_lock(&pool->lock);
    work->cancelled = true;
    if (work->queued) {
        dequeue(pool, work);
        hand_back(pool, work);
    }
    pthread_mutex_unlock(&pool->lock);
}
