#include "client/cli/warm/runner.h"

#include <errno.h>
#include <sched.h>

#include "client/cli/warm/command.h"
#include "client/cli/warm/extension.h"
#include "client/cli/warm/idle_cores.h"
#include "client/cli/warm/kernel.h"
#include "client/cli/warm/recipe.h"
#include "client/cli/warm/triton.h"
#include "client/cli/warm/workspace.h"
#include "client/cli/warm/written.h"
#include "client/lib/files/job_folders.h"
#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/progress.h"

#define REDRAW_MS 100

struct pool {
    struct kc_tasks *tasks;
    const struct kc_warming *warming;

    pthread_mutex_t mutex;
    pthread_cond_t finished;
    size_t next;
    size_t working;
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

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct pool *pool = worker->pool;
    kc_task_fn *perform = pool->warming->is_prefetch ? prefetch_task : do_task;
    pthread_mutex_lock(&pool->mutex);
    while (pool->next < pool->tasks->count && !pool->fatal) {
        struct kc_task *task = &pool->tasks->items[pool->next++];
        worker->task = task;
        pthread_mutex_unlock(&pool->mutex);
        if (task->rc == 0 && (task->rc = perform(task, pool->warming)) < 0)
            kc_buffer_append(&task->problem, kc_span_text(kc_error_message()));
        pthread_mutex_lock(&pool->mutex);
        worker->task = NULL;
        pool->progress.done++;
        pool->progress.failed += kc_task_has_failed(task);
        if (task->rc == KC_EUNREACHABLE)
            pool->fatal = task;
    }
    pool->working--;
    pthread_cond_signal(&pool->finished);
    pthread_mutex_unlock(&pool->mutex);
    return NULL;
}

/* Tasks begin in order, so the first that is under way has taken longest. */
static const char *oldest_label(const struct pool *pool, size_t count)
{
    const struct kc_task *oldest = NULL;
    for (size_t i = 0; i < count; i++)
        if (pool->workers[i].task && (!oldest || pool->workers[i].task < oldest))
            oldest = pool->workers[i].task;
    return oldest ? kc_buffer_text(&oldest->label) : "";
}

static void show_progress(struct pool *pool, size_t count)
{
    while (pool->working > 0) {
        uint64_t due_ms = kc_wall_ms() + REDRAW_MS;
        struct timespec due = kc_timespec_of_ms(due_ms);
        if (pthread_cond_timedwait(&pool->finished, &pool->mutex, &due) != ETIMEDOUT)
            continue;
        struct kc_progress progress = pool->progress;
        progress.activity = oldest_label(pool, count);
        pthread_mutex_unlock(&pool->mutex); /* a stopped terminal must not stop the work */
        kc_progress_draw(&progress);
        pthread_mutex_lock(&pool->mutex);
    }
    kc_progress_erase();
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
    int rc = prepare_commands(tasks);
    if (rc < 0) {
        kc_written_remove_all();
        return rc;
    }
    struct pool pool = {.tasks = tasks,
                        .warming = warming,
                        .mutex = PTHREAD_MUTEX_INITIALIZER,
                        .finished = PTHREAD_COND_INITIALIZER,
                        .workers = workers,
                        .progress = {.total = tasks->count, .started_ms = kc_now_ms()}};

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
