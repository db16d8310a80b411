#include "client/cli/warm/queue.h"

#include <sys/random.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/wire/protocol.h"

#define QUICK_BUILD_MS KC_SECOND_MS
#define FIRST_RETRY_MS UINT64_C(100)
#define LAST_RETRY_MS (2 * KC_SECOND_MS)
#define STALL_MS KC_MINUTE_MS

/* Another round of lookups is worth it after so many collisions, and a 16th of what is left. */
#define FEWEST_COLLISIONS 8
#define TASKS_PER_COLLISION 16

/* The lookup of any other starts programs, and its artifact may be large. */
static bool is_small(const struct kc_task *task)
{
    return task->section == KC_SECTION_KERNELS || task->section == KC_SECTION_RECIPES;
}

/* In one order, all nodes would ask for the same lease at the same time. */
static int shuffle(struct kc_list *list, size_t most)
{
    KC_CLEANUP(kc_freep) struct kc_list **links = calloc(most + 1, sizeof(struct kc_list *));
    unsigned short state[3];
    if (!links)
        return kc_fail_memory();
    if (getrandom(state, sizeof(state), 0) < 0)
        return kc_fail(KC_EIO, "cannot get random bytes: %m");
    size_t count = 0;
    KC_LIST_EACH (task, list, struct kc_task, link) {
        size_t place = (size_t)nrand48(state) % (count + 1);
        links[count++] = links[place];
        links[place] = &task->link;
    }
    for (size_t i = 0; i < count; i++)
        kc_list_append(list, links[i]);
    return 0;
}

int kc_queue_init(struct kc_queue *queue, struct kc_tasks *tasks, const struct kc_warming *warming,
                  bool has_tier)
{
    bool only_checks = warming->check && !warming->is_prefetch;
    /* A prefetch builds as cores are idle, and its other builders go on fetching. */
    bool has_own_cores = has_tier && !only_checks && !warming->is_prefetch;
    *queue = (struct kc_queue){.divides = has_tier && !only_checks,
                               .jobs = warming->jobs,
                               .compilers = has_own_cores ? warming->compilers : warming->jobs,
                               .progress_ms = kc_now_ms()};
    kc_list_init(&queue->to_fetch);
    kc_list_init(&queue->to_build);
    kc_list_init(&queue->put_off);
    for (struct kc_task *task = tasks->items; task < tasks->items + tasks->count; task++) {
        task->link = (struct kc_list){0};
        if (task->rc < 0)
            continue;
        kc_list_append(has_tier && is_small(task) ? &queue->to_fetch : &queue->to_build,
                       &task->link);
        queue->unfinished++;
    }
    return queue->divides ? shuffle(&queue->to_fetch, tasks->count) : 0;
}

static struct kc_task *take_first(struct kc_list *list)
{
    struct kc_task *task = KC_LIST_FIRST(list, struct kc_task, link);
    if (task)
        kc_list_remove(&task->link);
    return task;
}

struct kc_task *kc_queue_take_fetch(struct kc_queue *queue)
{
    return take_first(&queue->to_fetch);
}

struct kc_task *kc_queue_take_build(struct kc_queue *queue, bool *no_wait)
{
    /* A lease for the next build hides the tier's latency, but keeps a long one from other nodes.
     */
    if (queue->building >= (queue->builds_are_quick ? queue->jobs : queue->compilers))
        return NULL;
    uint64_t now_ms = kc_now_ms();
    bool is_last = queue->unfinished <= queue->compilers; /* so a wait holds up no other task */
    if (kc_list_empty(&queue->to_build))
        KC_LIST_EACH (task, &queue->put_off, struct kc_task, link)
            if (is_last || task->retry_ms <= now_ms)
                kc_list_append(&queue->to_build, &task->link);
    struct kc_task *task = take_first(&queue->to_build);
    if (!task)
        return NULL;

    /* Only the daemon's wait has a limit, cluster.max_wait. */
    bool is_stalled = task->put_off_ms && now_ms - queue->progress_ms > STALL_MS;
    *no_wait = queue->divides && !is_last && !is_stalled;
    task->started_ms = now_ms;
    queue->building++;
    return task;
}

static bool finish(struct kc_queue *queue, struct kc_task *task, int rc)
{
    task->rc = rc;
    if (rc < 0)
        kc_buffer_append(&task->problem, kc_span_text(kc_error_message()));
    queue->unfinished--;
    queue->progress_ms = kc_now_ms();
    return true;
}

bool kc_queue_end_fetch(struct kc_queue *queue, struct kc_task *task, int rc)
{
    /* Another error may be due to the number of lookups, as with the limit on queued bytes. */
    if (rc == 0 || rc == KC_EUNREACHABLE || (rc == KC_ENOENT && !queue->divides))
        return finish(queue, task, rc);
    kc_list_append(&queue->to_build, &task->link);
    return false;
}

/* Builders would find what other nodes have done one by one, with their cores idle. */
static void count_collision(struct kc_queue *queue)
{
    if (++queue->collisions < KC_MAX(FEWEST_COLLISIONS, queue->unfinished / TASKS_PER_COLLISION))
        return;
    queue->collisions = 0;
    KC_LIST_EACH (task, &queue->to_build, struct kc_task, link)
        if (is_small(task))
            kc_list_append(&queue->to_fetch, &task->link);
}

bool kc_queue_end_build(struct kc_queue *queue, struct kc_task *task, int rc, bool no_wait)
{
    uint64_t now_ms = kc_now_ms();
    queue->building--;
    if (task->was_built)
        queue->builds_are_quick = now_ms - task->started_ms < QUICK_BUILD_MS;
    if (queue->divides && task->was_fetched && !task->put_off_ms)
        count_collision(queue);
    if (rc == 0 || !no_wait || !strstr(kc_error_message(), KC_REASON_LEASED))
        return finish(queue, task, rc);

    if (!task->put_off_ms)
        task->put_off_ms = now_ms;
    task->retry_ms =
        now_ms + KC_MIN(KC_MAX((now_ms - task->put_off_ms) / 4, FIRST_RETRY_MS), LAST_RETRY_MS);
    kc_list_append(&queue->put_off, &task->link);
    return false;
}
