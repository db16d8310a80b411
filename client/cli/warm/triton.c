#include "client/cli/warm/triton.h"

#include "client/cli/warm/python_worker.h"
#include "common/base/error.h"

struct slot {
    bool is_busy;
    struct kc_python_worker *worker; /* or NULL */
    json_t *setup;                   /* the Python, Triton and variables that it has */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t freed = PTHREAD_COND_INITIALIZER;
static struct slot slots[KC_MAX_WARM_JOBS];

static void clear(struct slot *slot)
{
    kc_python_worker_free(KC_TAKE(slot->worker));
    json_decref(KC_TAKE(slot->setup));
}

void kc_triton_end_workers(void)
{
    for (size_t i = 0; i < KC_COUNT(slots); i++)
        clear(&slots[i]);
}

/* One with this setup, else one without a worker, else any. NULL if all are busy. */
static struct slot *find_idle(const json_t *setup, size_t count)
{
    struct slot *best = NULL;
    for (struct slot *slot = slots; slot < slots + count; slot++) {
        if (!slot->is_busy && json_equal(slot->setup, setup))
            return slot;
        if (!slot->is_busy && (!best || best->worker))
            best = slot;
    }
    return best;
}

static struct slot *acquire(const json_t *setup, size_t count)
{
    struct slot *slot;
    pthread_mutex_lock(&mutex);
    while (!(slot = find_idle(setup, KC_MIN(count, KC_COUNT(slots)))))
        pthread_cond_wait(&freed, &mutex);
    slot->is_busy = true;
    pthread_mutex_unlock(&mutex);
    return slot;
}

static void release(struct slot *slot)
{
    pthread_mutex_lock(&mutex);
    slot->is_busy = false;
    pthread_cond_signal(&freed);
    pthread_mutex_unlock(&mutex);
}

/* In the job's Python, if this machine has it. */
static int start(struct slot *slot, const json_t *setup)
{
    KC_BUFFER(python);
    kc_json_get_bytes(&python, json_array_get(setup, 0));
    clear(slot);
    int rc = kc_python_worker_new(&slot->worker,
                                  access(kc_buffer_text(&python), X_OK) == 0 ? python.data : NULL,
                                  "kerncache._triton.warm", false);
    if (rc == 0)
        slot->setup = json_deep_copy(setup);
    return rc;
}

int kc_task_build_triton(struct kc_task *task, const struct kc_warming *warming)
{
    const json_t *triton = json_object_get(task->entry, "triton");
    json_auto_t *question = json_pack("{sO sb}", "entry", task->entry, "no_wait", warming->no_wait);
    json_auto_t *setup =
        json_pack("[OOO?]", json_object_get(triton, "python"), json_object_get(triton, "folder"),
                  json_object_get(triton, "environment"));
    if (!setup)
        return kc_fail_memory();
    struct slot *slot = acquire(setup, warming->compilers);
    int rc = json_equal(slot->setup, setup) ? 0 : start(slot, setup);
    if (rc == 0 && (rc = kc_python_worker_ask(slot->worker, question, task)) == KC_ECRASH)
        clear(slot);
    release(slot);
    return rc;
}
