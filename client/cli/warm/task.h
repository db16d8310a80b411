/* One entry of a manifest for one architecture, and what came of it. */
#pragma once

#include "client/cli/manifest/schema.h"
#include "client/lib/files/stamper.h"
#include "common/base/list.h"

#define KC_MAX_WARM_JOBS 256

/* For an entry that only its job can build here. It is listed, and fails nothing but a check. */
#define KC_CANNOT_WARM (-1000)

struct kc_task {
    enum kc_section section;
    json_t *entry;          /* its "arch", if it has one, is a string */
    json_t *texts;          /* of its manifest, or NULL */
    struct kc_buffer place; /* where it was named, as in "job.json: kernels[3]"; may be empty */
    struct kc_buffer label; /* as in "scale.cu for sm_90" */

    int rc; /* KC_ENOENT if it is missing */
    struct kc_buffer problem;
    _Atomic bool was_built; /* a command may be built by the task that reads its output */
    bool was_fetched;
    char key[65];

    /* The queue's. */
    struct kc_list link;
    uint64_t started_ms, put_off_ms, retry_ms;
};

static inline bool kc_task_may_fail(const struct kc_task *task)
{
    return task->rc == KC_CANNOT_WARM || json_is_true(json_object_get(task->entry, "may_fail"));
}

/* It cannot be warmed, or it failed in the recorded job too, which then fell back on its own NVRTC.
 */
static inline bool kc_task_is_uncached(const struct kc_task *task)
{
    return (task->rc == KC_CANNOT_WARM || task->rc == KC_EBUILD || task->rc == KC_EINVAL) &&
           kc_task_may_fail(task);
}

static inline bool kc_task_has_failed(const struct kc_task *task)
{
    return task->rc < 0 && task->rc != KC_ENOENT && !kc_task_is_uncached(task);
}

/* The options that all tasks share. */
struct kc_warming {
    struct kc_stamp_cache *check; /* for a check, which builds nothing; else NULL */
    const char *nvrtc;            /* in place of the entries' own, or NULL */
    unsigned jobs;
    bool is_prefetch;          /* the job is running, and may come to wait for these builds */
    bool waits_for_idle_cores; /* of a prefetch */
    bool no_wait;              /* for one task: as in struct kc_request */
    unsigned compilers;        /* how many may run at once in this command's own processes */
    unsigned jobs_per_extension;
    struct kc_task *tasks; /* all of them */
    size_t task_count;
};

/* Does a task, and fills in `key`, `was_built` and `was_fetched`. Several threads may call it at
 * once. */
typedef int kc_task_fn(struct kc_task *task, const struct kc_warming *warming);
