#include "client/cli/warm/runner.h"

#include <errno.h>
#include <sched.h>
#include <sys/resource.h>

#include "client/cli/warm/command.h"
#include "client/cli/warm/extension.h"
#include "client/cli/warm/idle_cores.h"
#include "client/cli/warm/keep.h"
#include "client/cli/warm/kernel.h"
#include "client/cli/warm/queue.h"
#include "client/cli/warm/recipe.h"
#include "client/cli/warm/triton.h"
#include "client/cli/warm/workspace.h"
#include "client/cli/warm/written.h"
#include "client/lib/files/job_folders.h"
#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/progress.h"

#define TICK_MS 100
#define MOST_FETCHERS 256 /* 2,000 entries then take 8 times as long as one */
#define FETCHER_STACK_BYTES (1 << 20)
#define LIMIT_PER_FETCHER 8 /* so most connections, descriptors and processes are left */

struct pool {
    const struct kc_warming *warming;
    struct kc_stamp_cache *stamp_cache; /* of the fetchers */
    size_t most_fetchers;

    pthread_mutex_t mutex;
    pthread_cond_t buildable, finished;
    struct kc_queue queue;
    size_t working, fetchers;
    struct worker *workers;
    const struct kc_task *fatal;
    struct kc_progress progress;
};

struct worker {
    struct pool *pool;
    pthread_t thread;
    const struct kc_task *task;
};

static int do_with_written(struct kc_task *task, const struct kc_warming *warming)
{
    static kc_task_fn *const functions[] = {[KC_SECTION_EXTENSIONS] = kc_task_warm_extension,
                                            [KC_SECTION_KERNELS] = kc_task_warm_kernel,
                                            [KC_SECTION_RECIPES] = kc_task_warm_recipe};
    const json_t *written = json_object_get(task->entry, "written");
    int rc = kc_written_acquire(written, json_object_get(task->entry, "made"));
    if (rc < 0)
        return rc;
    rc = functions[task->section](task, warming);
    kc_written_release(written);
    return rc;
}

static int do_task(struct kc_task *task, const struct kc_warming *warming)
{
    int rc = task->section == KC_SECTION_COMMANDS ? kc_task_warm_command(task, warming)
                                                  : do_with_written(task, warming);
    if (rc == 0 && !task->key[0])
        return kc_fail(KC_EIO, "it was built, but could not be cached");
    return rc;
}

static int prefetch_task(struct kc_task *task, const struct kc_warming *warming)
{
    int rc = do_task(task, warming);
    if (rc != KC_ENOENT)
        return rc;
    struct kc_warming building = *warming;
    building.check = NULL;
    if (warming->waits_for_idle_cores)
        kc_idle_core_acquire();
    rc = do_task(task, &building);
    if (warming->waits_for_idle_cores)
        kc_idle_core_release();
    return rc;
}

/* With the lock held, as are all that take a pool. */
static void count_finished(struct pool *pool, const struct kc_task *task)
{
    pool->progress.done++;
    pool->progress.failed += kc_task_has_failed(task);
    if (task->rc == KC_EUNREACHABLE)
        pool->fatal = task;
}

static void end_thread(struct pool *pool)
{
    pool->working--;
    pthread_cond_signal(&pool->buildable);
    pthread_cond_signal(&pool->finished);
    pthread_mutex_unlock(&pool->mutex);
}

static void *fetch(void *argument)
{
    struct pool *pool = argument;
    struct kc_warming checking = *pool->warming;
    checking.check = pool->stamp_cache;
    pthread_mutex_lock(&pool->mutex);
    for (struct kc_task *task; !pool->fatal && (task = kc_queue_take_fetch(&pool->queue));) {
        pthread_mutex_unlock(&pool->mutex);
        int rc = do_task(task, &checking);
        pthread_mutex_lock(&pool->mutex);
        if (kc_queue_end_fetch(&pool->queue, task, rc))
            count_finished(pool, task);
        else
            pthread_cond_signal(&pool->buildable);
    }
    pool->fetchers--;
    end_thread(pool);
    return NULL;
}

static void start_fetchers(struct pool *pool)
{
    if (pool->fetchers > 0) /* they go on until there is nothing to fetch */
        return;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, FETCHER_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    KC_LIST_EACH (task, &pool->queue.to_fetch, struct kc_task, link) {
        pthread_t thread;
        if (pool->fetchers == pool->most_fetchers ||
            pthread_create(&thread, &attributes, fetch, pool) != 0)
            break;
        pool->fetchers++;
        pool->working++;
    }
    pthread_attr_destroy(&attributes);
    if (pool->fetchers == 0)
        kc_list_splice(&pool->queue.to_build, &pool->queue.to_fetch);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct pool *pool = worker->pool;
    struct kc_warming warming = *pool->warming;
    kc_task_fn *perform = warming.is_prefetch ? prefetch_task : do_task;
    pthread_mutex_lock(&pool->mutex);
    while (pool->queue.unfinished > 0 && !pool->fatal) {
        start_fetchers(pool);
        struct kc_task *task = kc_queue_take_build(&pool->queue, &warming.no_wait);
        if (!task) {
            pthread_cond_wait(&pool->buildable, &pool->mutex);
            continue;
        }
        worker->task = task;
        pthread_cond_signal(&pool->buildable); /* there may be more */
        pthread_mutex_unlock(&pool->mutex);
        int rc = perform(task, &warming);
        pthread_mutex_lock(&pool->mutex);
        worker->task = NULL;
        if (kc_queue_end_build(&pool->queue, task, rc, warming.no_wait))
            count_finished(pool, task);
    }
    end_thread(pool);
    return NULL;
}

static const char *oldest_label(const struct pool *pool, size_t count)
{
    const struct kc_task *oldest = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct kc_task *task = pool->workers[i].task;
        if (task && (!oldest || task->started_ms < oldest->started_ms))
            oldest = task;
    }
    return oldest ? kc_buffer_text(&oldest->label) : "";
}

static void show_progress(struct pool *pool, size_t count)
{
    while (pool->working > 0) {
        uint64_t due_ms = kc_wall_ms() + TICK_MS;
        struct timespec due = kc_timespec_of_ms(due_ms);
        if (pthread_cond_timedwait(&pool->finished, &pool->mutex, &due) != ETIMEDOUT)
            continue;
        pthread_cond_signal(&pool->buildable); /* for a task that was put off */
        struct kc_progress progress = pool->progress;
        progress.activity = oldest_label(pool, count);
        pthread_mutex_unlock(&pool->mutex); /* a stopped terminal must not stop the work */
        kc_progress_draw(&progress);
        pthread_mutex_lock(&pool->mutex);
    }
    kc_progress_erase();
}

static size_t make_room_for_fetchers(size_t connections)
{
    struct rlimit files, processes;
    getrlimit(RLIMIT_NOFILE, &files);
    getrlimit(RLIMIT_NPROC, &processes);
    rlim_t wanted = KC_MIN((size_t)MOST_FETCHERS * LIMIT_PER_FETCHER, connections);
    files.rlim_cur = KC_MAX(files.rlim_cur, KC_MIN(wanted, files.rlim_max));
    setrlimit(RLIMIT_NOFILE, &files);
    return KC_MIN(wanted, KC_MIN(files.rlim_cur, processes.rlim_cur)) / LIMIT_PER_FETCHER;
}

/* A command's key shows which of its folders are older than its job, so those are made first. */
static int prepare_commands(const struct kc_tasks *tasks)
{
    bool has_commands = false;
    int rc = 0;
    for (size_t i = 0; i < tasks->count && rc == 0; i++) {
        if (tasks->items[i].section == KC_SECTION_COMMANDS) {
            has_commands = true;
            rc = kc_workspace_prepare(tasks->items[i].entry);
        }
    }
    if (has_commands)
        unsetenv(KC_JOB_START_VARIABLE);
    return rc == 0 && has_commands ? kc_job_begin() : rc;
}

static int run(struct kc_tasks *tasks, struct kc_warming *warming)
{
    warming->tasks = tasks->items;
    warming->task_count = tasks->count;
    size_t wanted = KC_MIN(tasks->count, warming->jobs);
    KC_CLEANUP(kc_freep) struct worker *workers = calloc(wanted + 1, sizeof(*workers));
    if (!workers)
        return kc_fail_memory();

    /* If the daemon is only slow to answer, the tasks have their own patience. */
    size_t connections = 0;
    if (tasks->count > 1 && kc_cli_ask_for_tier(&connections) == KC_EUNREACHABLE)
        return KC_EUNREACHABLE;
    KC_CLEANUP(kc_stamp_cache_deinit)
    struct kc_stamp_cache stamp_cache = {.lock = PTHREAD_MUTEX_INITIALIZER};
    struct pool pool = {.warming = warming,
                        .stamp_cache = &stamp_cache,
                        .most_fetchers = connections ? make_room_for_fetchers(connections) : 0,
                        .mutex = PTHREAD_MUTEX_INITIALIZER,
                        .buildable = PTHREAD_COND_INITIALIZER,
                        .finished = PTHREAD_COND_INITIALIZER,
                        .workers = workers};
    int rc = kc_queue_init(&pool.queue, tasks, warming, connections > 0);
    if (rc < 0 || (rc = prepare_commands(tasks)) < 0) {
        kc_written_remove_all();
        return rc;
    }
    pool.progress = (struct kc_progress){.total = pool.queue.unfinished, .started_ms = kc_now_ms()};

    /* A login node may allow fewer threads than it has cores. */
    pthread_mutex_lock(&pool.mutex);
    size_t count = 0;
    for (; count < wanted; count++) {
        workers[count].pool = &pool;
        if (pthread_create(&workers[count].thread, NULL, work, &workers[count]) != 0)
            break;
    }
    pool.working = count;
    show_progress(&pool, count);
    pthread_mutex_unlock(&pool.mutex);
    for (size_t i = 0; i < count; i++)
        pthread_join(workers[i].thread, NULL);
    kc_written_remove_all();

    if (count == 0 && wanted > 0)
        return kc_fail(KC_ELIMIT, "cannot start a thread");
    return pool.fatal ? kc_fail(pool.fatal->rc, "%s", kc_buffer_text(&pool.fatal->problem)) : 0;
}

static unsigned count_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? (unsigned)CPU_COUNT(&cores)
                                                            : KC_MAX_WARM_JOBS;
}

/* More than the daemon's jobs, so that the daemon has the next build at hand when one ends. */
static unsigned default_jobs(void)
{
    return KC_MIN(2 * count_cores() + 2, KC_MAX_WARM_JOBS);
}

int kc_tasks_check(struct kc_tasks *tasks, struct kc_warming warming)
{
    KC_CLEANUP(kc_stamp_cache_deinit)
    struct kc_stamp_cache stamp_cache = {.lock = PTHREAD_MUTEX_INITIALIZER};
    warming.check = &stamp_cache;
    warming.jobs = warming.jobs ? warming.jobs : default_jobs();
    return run(tasks, &warming);
}

int kc_tasks_build(struct kc_tasks *tasks, struct kc_warming warming)
{
    unsigned extensions = 0;
    for (size_t i = 0; i < tasks->count; i++)
        extensions += tasks->items[i].section == KC_SECTION_EXTENSIONS;
    warming.compilers = warming.jobs ? warming.jobs : count_cores();
    warming.jobs_per_extension = extensions ? (warming.compilers + extensions - 1) / extensions : 0;
    warming.jobs = warming.jobs ? warming.jobs : default_jobs();
    int rc = run(tasks, &warming);
    kc_triton_end_workers();

    /* A store that is too small drops the first builds to make room for the last. */
    return rc < 0 || kc_tasks_count(tasks).built == 0 ? rc : kc_tasks_check(tasks, warming);
}

void kc_tasks_prefetch(struct kc_tasks *tasks, struct kc_warming warming)
{
    warming.is_prefetch = true;
    warming.compilers = warming.jobs ? warming.jobs : count_cores();
    /* As many as the job would use, since it waits for a whole extension. */
    warming.jobs_per_extension = count_cores() + 2;
    kc_tasks_check(tasks, warming);
    kc_triton_end_workers();
}
