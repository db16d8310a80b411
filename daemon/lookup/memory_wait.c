#include "daemon/lookup/memory_wait.h"

#include "common/base/clock.h"
#include "common/base/error.h"
#include "daemon/store/peaks.h"

#define STORE_WAIT_MS KC_SECOND_MS     /* after which a guess will do */
#define MOST_BYTES (UINT64_C(1) << 46) /* so that no sum overflows */
#define MOST_SHARES UINT64_C(64)

struct peak_job {
    struct kc_store_job job;
    struct kc_peak_key key;
    struct kc_peaks peaks;
    struct kc_memory_wait *reader; /* or NULL */
};

#define OF_JOB(pointer) KC_CONTAINER(pointer, struct peak_job, job)

static uint64_t get_bytes(struct kc_span fields, enum kc_tag tag)
{
    return KC_MIN(kc_get_number(fields, tag), MOST_BYTES);
}

static void read_peaks(struct kc_store_job *job, struct kc_db *db)
{
    OF_JOB(job)->peaks = kc_db_read_peaks(db, &OF_JOB(job)->key);
}

static void write_peak(struct kc_store_job *job, struct kc_db *db)
{
    kc_db_add_peak(db, &OF_JOB(job)->key, OF_JOB(job)->peaks.own_bytes);
}

static void job_cb(struct kc_store_job *job)
{
    struct kc_memory_wait *wait = OF_JOB(job)->reader;
    if (wait) {
        wait->reading = NULL;
        wait->reservation.peaks = OF_JOB(job)->peaks;
        kc_waiter_wake(wait->reservation.waiter);
    }
    free(OF_JOB(job));
}

static struct peak_job *job_new(const struct kc_query *query,
                                void (*run)(struct kc_store_job *, struct kc_db *))
{
    struct kc_span fields = kc_query_fields(query);
    struct peak_job *job = malloc(sizeof(*job));
    if (job)
        *job = (struct peak_job){.job = {.run = run, .done = job_cb},
                                 .key = {query->peer->user->uid,
                                         kc_get_number(fields, KC_TAG_COMMAND_ID),
                                         kc_get_number(fields, KC_TAG_SOURCE_ID)}};
    return job;
}

static void ask(struct kc_memory_wait *wait, struct kc_query *query)
{
    struct kc_span fields = kc_query_fields(query);
    wait->asked = true;
    wait->asked_ms = kc_query_now_ms(query);
    wait->reservation = (struct kc_reservation){
        .waiter = &query->waiter,
        .pid = query->peer->pid,
        .command = kc_get_number(fields, KC_TAG_COMMAND_ID),
        .guess_bytes = get_bytes(fields, KC_TAG_GUESS_BYTES),
        .alone = kc_get_number(fields, KC_TAG_ALONE),
        .wanted_shares = KC_MIN(kc_get_number(fields, KC_TAG_SHARES), MOST_SHARES),
    };
    KC_BUFFER(question);
    kc_put_text(&question, KC_TAG_TEXT, "preparing");
    kc_put_number(&question, KC_TAG_MEASURE, true);
    kc_channel_send(query->peer->channel, KC_MSG_WAIT, &question, NULL);
    if ((wait->reading = job_new(query, read_peaks))) {
        wait->reading->reader = wait;
        kc_store_read(query->services->catalog.store, &wait->reading->job);
    }
}

int kc_memory_wait_step(struct kc_memory_wait *wait, struct kc_query *query)
{
    if (wait->exempt || kc_get_number(kc_query_fields(query), KC_TAG_GUESS_BYTES) == 0)
        return KC_STEP_DONE;
    if (!wait->asked)
        ask(wait, query);
    uint64_t waited_ms = kc_query_now_ms(query) - wait->asked_ms;
    if (!wait->answered || (wait->reading && waited_ms < STORE_WAIT_MS))
        return KC_STEP_WAIT;

    int rc = wait->reservation.pool ? 0
                                    : kc_admission_enter(&wait->reservation, query->peer->user,
                                                         query->services->loop, &wait->memory);
    if (rc < 0 || wait->reservation.shares > 0)
        return rc < 0 ? rc : KC_STEP_DONE;
    wait->queued_ms = waited_ms;
    return KC_STEP_WAIT;
}

bool kc_memory_wait_report(struct kc_memory_wait *wait, struct kc_span fields)
{
    if (!wait->asked || fields.size == 0 || kc_fields_check(fields) < 0)
        return false;
    struct kc_memory memory = {.cgroup = kc_get_number(fields, KC_TAG_CGROUP),
                               .limit_bytes = get_bytes(fields, KC_TAG_LIMIT_BYTES),
                               .free_bytes = get_bytes(fields, KC_TAG_FREE_BYTES)};
    if (wait->reservation.pool) {
        wait->complete = kc_get_number(fields, KC_TAG_COMPLETE);
        kc_admission_report(&wait->reservation, memory.limit_bytes ? &memory : NULL,
                            get_bytes(fields, KC_TAG_USED_BYTES),
                            get_bytes(fields, KC_TAG_PEAK_BYTES));
    }
    if (wait->answered)
        return false;
    wait->answered = true;
    wait->memory = memory;
    wait->reservation.cores = kc_get_number(fields, KC_TAG_CORES);
    wait->exempt = memory.limit_bytes == 0 || kc_get_number(fields, KC_TAG_NESTED);
    return true;
}

/* A build that failed or was killed shows only that it needs no less. */
static bool has_news(const struct kc_memory_wait *wait)
{
    struct kc_reservation unstarted = wait->reservation;
    unstarted.peak_bytes = unstarted.shares = 0;
    return wait->reservation.peak_bytes > (wait->complete ? 0 : kc_reservation_bytes(&unstarted));
}

void kc_memory_wait_end(struct kc_memory_wait *wait, const struct kc_query *query)
{
    if (wait->reading)
        wait->reading->reader = NULL;
    struct peak_job *job = has_news(wait) ? job_new(query, write_peak) : NULL;
    if (job) {
        job->peaks.own_bytes = wait->reservation.peak_bytes;
        kc_store_write(query->services->catalog.store, &job->job);
    }
    kc_admission_leave(&wait->reservation, wait->complete);
    *wait = (struct kc_memory_wait){0};
}
