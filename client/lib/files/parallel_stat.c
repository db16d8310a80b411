#include "client/lib/files/parallel_stat.h"

#include <linux/close_range.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "client/lib/base/process.h"
#include "client/lib/files/stamper.h"
#include "client/lib/files/virtual_files.h"
#include "common/base/clock.h"
#include "common/wire/wire.h"

enum {
    MOST_SHARES = 16,
    LEAST_SHARE = 250, /* fewer paths take hardly longer than waking a core for them */
    STRETCH_PATHS = 64,
    PULSE_MS = 100,
};

struct stretch {
    struct kc_span paths;
    struct kc_stat_reply tally;
};

struct survey {
    const struct kc_folders *folders;
    struct stretch *stretches;
    size_t count;
    atomic_size_t taken;
    atomic_bool advanced; /* since the caller last looked */
    atomic_bool abandoned;
};

static void survey_deinit(struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++)
        kc_stat_reply_deinit(&survey->stretches[i].tally);
    free(survey->stretches);
}

static void divide(struct survey *survey, struct kc_span paths, size_t total, bool summing)
{
    survey->stretches = calloc(total / STRETCH_PATHS + 1, sizeof(*survey->stretches));
    for (size_t first = 0; survey->stretches && first < total; first += STRETCH_PATHS) {
        const char *start = paths.data;
        for (size_t i = 0; i < STRETCH_PATHS; i++)
            kc_field_seek(&paths, KC_TAG_PATH);
        survey->stretches[survey->count++] = (struct stretch){
            KC_SPAN(start, (size_t)(paths.data - start)), {.summing = summing, .index = first}};
    }
}

static bool stamp_path(struct kc_stat_reply *tally, struct kc_stamper *stamper,
                       const struct kc_buffer *real)
{
    const char *path = kc_buffer_text(real);
    struct kc_stamp stamp;
    int rc = 0;
    if (!kc_virtual_file_stamp(&stamp, path))
        rc = stamper ? kc_stamper_stamp(stamper, &stamp, path) : kc_stamp_path(&stamp, path);
    if (rc == 0)
        kc_stat_reply_add(tally, &stamp, path);
    return rc == 0 && !real->failed;
}

/* Stamps stretches until none is left. `stamper` and `pulse` may be NULL. */
static int take_part(struct survey *survey, struct kc_stamper *stamper, kc_pulse_fn *pulse,
                     void *context)
{
    KC_BUFFER(real);
    for (size_t number; (number = survey->taken++) < survey->count;) {
        struct stretch *stretch = &survey->stretches[number];
        KC_FIELDS_EACH (path, stretch->paths, KC_TAG_PATH) {
            kc_buffer_truncate(&real, 0);
            kc_folders_to_real(survey->folders, &real, path.data);
            int rc = pulse ? pulse(context) : 0;
            if (rc < 0 || survey->abandoned || !stamp_path(&stretch->tally, stamper, &real)) {
                survey->abandoned = true;
                return rc;
            }
            if (!survey->advanced)
                survey->advanced = true;
        }
    }
    return 0;
}

/*
 * Gives this thread an empty table of descriptors. In the program's, the scouts' open folders would
 * make it grow, for which the kernel holds a process with threads up for many milliseconds.
 */
static bool leave_descriptors(void)
{
#ifdef __SANITIZE_THREAD__
    return false; /* TSan takes one number in two tables for one descriptor */
#else
    return syscall(SYS_close_range, 0U, ~0U, CLOSE_RANGE_UNSHARE) == 0;
#endif
}

static void *scout(void *survey)
{
    KC_CLEANUP(kc_stamper_deinit) struct kc_stamper stamper = {0};
    take_part(survey, leave_descriptors() ? &stamper : NULL, NULL, NULL);
    return NULL;
}

static bool join_soon(pthread_t thread)
{
    struct timespec until = kc_timespec_of_ms(kc_wall_ms() + PULSE_MS);
    return pthread_timedjoin_np(thread, NULL, &until) == 0;
}

static size_t count_shares(size_t paths)
{
    size_t shares = KC_MIN(paths / LEAST_SHARE, (size_t)MOST_SHARES);
    cpu_set_t cpus;
    if (shares < 2 || sched_getaffinity(0, sizeof(cpus), &cpus) < 0)
        return 1;
    return KC_MIN(shares, (size_t)CPU_COUNT(&cpus));
}

int kc_parallel_stat(struct kc_stat_reply *tally, const struct kc_folders *folders,
                     struct kc_span paths, kc_pulse_fn *pulse, void *context)
{
    size_t total = kc_fields_count(paths, KC_TAG_PATH), shares = count_shares(total);
    if (shares < 2)
        return 0;
    KC_CLEANUP(survey_deinit) struct survey survey = {.folders = folders};
    divide(&survey, paths, total, tally->summing);

    pthread_t scouts[MOST_SHARES - 1];
    size_t sent = 0;
    while (sent < shares - 1 && kc_process_start_thread(&scouts[sent], scout, &survey) == 0)
        sent++;
    KC_CLEANUP(kc_stamper_deinit) struct kc_stamper stamper = {0};
    int rc = take_part(&survey, &stamper, pulse, context);
    for (size_t i = 0; i < sent; i++)
        while (!join_soon(scouts[i]))
            if (rc == 0 && atomic_exchange(&survey.advanced, false) && (rc = pulse(context)) < 0)
                survey.abandoned = true;

    for (size_t i = 0; !survey.abandoned && i < survey.count; i++)
        kc_stat_reply_join(tally, &survey.stretches[i].tally);
    return rc;
}
