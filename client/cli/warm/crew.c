/* The threads that do tasks, each waiting for one answer at a time. */
#include <errno.h>

#include "client/cli/warm/progress.h"
#include "client/cli/warm/tasks.h"
#include "client/cli/warm/written.h"
#include "common/base/clock.h"
#include "common/base/error.h"

#define REDRAW_MS 100

struct crew {
    struct kc_tasks *tasks;
    const struct kc_warming *warming;

    pthread_mutex_t mutex;
    pthread_cond_t finished;
    size_t next;
    size_t working;
    struct member *members;
    const struct kc_task *fatal;
    struct kc_progress progress;
};

struct member {
    struct crew *crew;
    pthread_t thread;
    const struct kc_task *task;
};

static int do_task(struct kc_task *task, const struct kc_warming *warming)
{
    static kc_task_fn *const functions[] = {[KC_SECTION_EXTENSIONS] = kc_task_warm_extension,
                                            [KC_SECTION_KERNELS] = kc_task_warm_kernel,
                                            [KC_SECTION_RECIPES] = kc_task_find_recipe};
    const json_t *written = json_object_get(task->entry, "written");
    int rc = kc_written_acquire(written);
    if (rc < 0)
        return rc;
    rc = functions[task->section](task, warming);
    kc_written_release(written);
    if (rc == 0 && !task->key[0])
        return kc_fail(KC_EIO, "it was built, but could not be cached");
    return rc;
}

static void *work(void *argument)
{
    struct member *member = argument;
    struct crew *crew = member->crew;
    pthread_mutex_lock(&crew->mutex);
    while (crew->next < crew->tasks->count && !crew->fatal) {
        struct kc_task *task = &crew->tasks->items[crew->next++];
        member->task = task;
        pthread_mutex_unlock(&crew->mutex);
        if (task->rc == 0 && (task->rc = do_task(task, crew->warming)) < 0)
            kc_buffer_append(&task->problem, kc_span_text(kc_error_message()));
        pthread_mutex_lock(&crew->mutex);
        member->task = NULL;
        crew->progress.done++;
        crew->progress.failed += kc_task_has_failed(task);
        if (task->rc == KC_EUNREACHABLE)
            crew->fatal = task;
    }
    crew->working--;
    pthread_cond_signal(&crew->finished);
    pthread_mutex_unlock(&crew->mutex);
    return NULL;
}

/* Tasks begin in order, so the first that is under way has taken longest. */
static const char *oldest_label(const struct crew *crew, size_t count)
{
    const struct kc_task *oldest = NULL;
    for (size_t i = 0; i < count; i++)
        if (crew->members[i].task && (!oldest || crew->members[i].task < oldest))
            oldest = crew->members[i].task;
    return oldest ? kc_buffer_text(&oldest->label) : "";
}

static void show_progress(struct crew *crew, size_t count)
{
    while (crew->working > 0) {
        uint64_t due_ms = kc_wall_ms() + REDRAW_MS;
        struct timespec due = kc_timespec_of_ms(due_ms);
        if (pthread_cond_timedwait(&crew->finished, &crew->mutex, &due) != ETIMEDOUT)
            continue;
        struct kc_progress progress = crew->progress;
        progress.activity = oldest_label(crew, count);
        pthread_mutex_unlock(&crew->mutex); /* a stopped terminal must not stop the work */
        kc_progress_draw(&progress);
        pthread_mutex_lock(&crew->mutex);
    }
    kc_progress_erase();
}

int kc_tasks_run(struct kc_tasks *tasks, const struct kc_warming *warming)
{
    size_t wanted = KC_MIN(tasks->count, warming->jobs);
    KC_CLEANUP(kc_freep) struct member *members = calloc(wanted + 1, sizeof(*members));
    if (!members)
        return kc_fail_memory();
    struct crew crew = {.tasks = tasks,
                        .warming = warming,
                        .mutex = PTHREAD_MUTEX_INITIALIZER,
                        .finished = PTHREAD_COND_INITIALIZER,
                        .members = members,
                        .progress = {.total = tasks->count, .started_ms = kc_now_ms()}};

    /* A login node may allow fewer threads than it has cores. */
    pthread_mutex_lock(&crew.mutex);
    size_t count = 0;
    for (; count < wanted; count++) {
        members[count].crew = &crew;
        if (pthread_create(&members[count].thread, NULL, work, &members[count]) != 0)
            break;
    }
    crew.working = count;
    show_progress(&crew, count);
    pthread_mutex_unlock(&crew.mutex);
    for (size_t i = 0; i < count; i++)
        pthread_join(members[i].thread, NULL);
    kc_written_remove_all();

    if (count == 0 && wanted > 0)
        return kc_fail(KC_ELIMIT, "cannot start a thread");
    return crew.fatal ? kc_fail(crew.fatal->rc, "%s", kc_buffer_text(&crew.fatal->problem)) : 0;
}
