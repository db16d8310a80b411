#include "client/lib/files/parallel_stat.h"

#include <sched.h>
#include <stdatomic.h>

#include "client/lib/base/process.h"
#include "client/lib/files/stamper.h"
#include "client/lib/files/virtual_files.h"
#include "common/base/clock.h"
#include "common/wire/wire.h"

enum {
    MAX_THREADS = 16,
    MIN_PATHS_PER_THREAD = 250, /* fewer take hardly longer than waking a core for them */
    SLICE_PATHS = 64,
    JOIN_WAIT_MS = 100,
};

struct slice {
    struct kc_span paths;
    struct kc_stat_reply reply;
};

struct job {
    const struct kc_folders *folders;
    struct slice *slices;
    size_t count;
    atomic_size_t next;   /* the first slice that no thread has taken */
    atomic_bool advanced; /* since the caller's thread last checked */
    atomic_bool abandoned;
};

static void job_deinit(struct job *job)
{
    for (size_t i = 0; i < job->count; i++)
        kc_stat_reply_deinit(&job->slices[i].reply);
    free(job->slices);
}

static void divide(struct job *job, struct kc_span paths, size_t total, bool summing)
{
    job->slices = calloc(total / SLICE_PATHS + 1, sizeof(*job->slices));
    for (size_t first = 0; job->slices && first < total; first += SLICE_PATHS) {
        const char *start = paths.data;
        for (size_t i = 0; i < SLICE_PATHS; i++)
            kc_field_seek(&paths, KC_TAG_PATH);
        job->slices[job->count++] = (struct slice){KC_SPAN(start, (size_t)(paths.data - start)),
                                                   {.summing = summing, .index = first}};
    }
}

static bool stamp_path(struct kc_stat_reply *reply, struct kc_stamper *stamper,
                       const struct kc_buffer *real)
{
    const char *path = kc_buffer_text(real);
    struct kc_stamp stamp;
    int rc = stamper ? kc_stamper_stamp(stamper, &stamp, path) : kc_file_stamp(&stamp, path);
    if (rc == 0)
        kc_stat_reply_add(reply, &stamp, path);
    return rc == 0 && !real->failed;
}

/* Stamps slice `number`, and then others while any is left. `stamper` and `on_progress` may be
 * NULL. */
static int stamp_slices(struct job *job, size_t number, struct kc_stamper *stamper,
                        kc_progress_fn *on_progress, void *context)
{
    KC_BUFFER(real);
    for (; number < job->count; number = job->next++) {
        struct slice *slice = &job->slices[number];
        KC_FIELDS_EACH (path, slice->paths, KC_TAG_PATH) {
            kc_buffer_truncate(&real, 0);
            kc_folders_to_real(job->folders, &real, path.data);
            int rc = on_progress ? on_progress(context) : 0;
            if (rc < 0 || job->abandoned || !stamp_path(&slice->reply, stamper, &real)) {
                job->abandoned = true;
                return rc;
            }
            if (!job->advanced)
                job->advanced = true;
        }
    }
    return 0;
}

/*
 * These threads have no stamper. Their open folders would make the process's table of descriptors
 * grow, which stalls a process with threads for tens of milliseconds.
 */
static void *run_thread(void *argument)
{
    struct job *job = argument;
    stamp_slices(job, job->next++, NULL, NULL, NULL);
    return NULL;
}

static bool join_soon(pthread_t thread)
{
    struct timespec until = kc_timespec_of_ms(kc_wall_ms() + JOIN_WAIT_MS);
    return pthread_timedjoin_np(thread, NULL, &until) == 0;
}

static size_t count_threads(size_t paths)
{
    size_t wanted = KC_MIN(paths / MIN_PATHS_PER_THREAD, (size_t)MAX_THREADS);
    cpu_set_t cpus;
    if (wanted < 2 || sched_getaffinity(0, sizeof(cpus), &cpus) < 0)
        return 1;
    return KC_MIN(wanted, (size_t)CPU_COUNT(&cpus));
}

int kc_parallel_stat(struct kc_stat_reply *reply, const struct kc_folders *folders,
                     struct kc_span paths, kc_progress_fn *on_progress, void *context)
{
    size_t total = kc_fields_count(paths, KC_TAG_PATH), wanted = count_threads(total);
    if (wanted < 2)
        return 0;
    /* The first slice is the caller's, so `on_progress` is always called. */
    KC_CLEANUP(job_deinit) struct job job = {.folders = folders, .next = 1};
    divide(&job, paths, total, reply->summing);

    pthread_t threads[MAX_THREADS - 1];
    size_t started = 0;
    while (started < wanted - 1 &&
           kc_process_start_thread(&threads[started], run_thread, &job) == 0)
        started++;
    KC_CLEANUP(kc_stamper_deinit) struct kc_stamper stamper = {0};
    int rc = stamp_slices(&job, 0, &stamper, on_progress, context);
    for (size_t i = 0; i < started; i++)
        while (!join_soon(threads[i]))
            if (rc == 0 && atomic_exchange(&job.advanced, false) && (rc = on_progress(context)) < 0)
                job.abandoned = true;

    for (size_t i = 0; !job.abandoned && i < job.count; i++)
        kc_stat_reply_append(reply, &job.slices[i].reply);
    return rc;
}
