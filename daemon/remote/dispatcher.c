#include "daemon/remote/dispatcher.h"

#include <openssl/crypto.h>
#include <pthread.h>
#include <signal.h>

#include "common/base/error.h"
#include "common/base/units.h"
#include "daemon/base/log.h"
#include "daemon/remote/valkey_connection.h"

#define WATCH_MS 50
#define FIRST_PROBE_MS 250
#define LAST_PROBE_MS (10 * KC_SECOND_MS)
#define IDLE_THREAD_MS (20 * KC_SECOND_MS) /* its connection goes with it */
#define FAREWELL_MS 200

enum {
    LANE_THREADS = 4
};

struct lane {
    struct kc_crew *crew;
    struct kc_list queue;
    pthread_cond_t submitted;
    size_t queued, threads, idle_threads;
};

struct kc_crew {
    struct kc_site *site;

    /* The loop's. */
    uv_async_t finished_signal;
    uv_timer_t watch;
    struct kc_list open;
    char outage[512];
    bool probing;
    uint64_t probe_ms, probe_interval_ms;

    pthread_mutex_t lock; /* guards the rest, and what threads change in tasks */
    pthread_cond_t thread_ended;
    struct lane lanes[2];
    struct kc_list finished;
    unsigned references; /* by handles and threads */
    bool closed;
};

struct probe {
    struct kc_task task;
    struct kc_crew *crew;
};

static void unref_and_unlock(struct kc_crew *crew)
{
    bool last = --crew->references == 0;
    pthread_mutex_unlock(&crew->lock);
    if (last) {
        kc_site_free(crew->site);
        free(crew);
    }
}

static void free_task(struct kc_task *task)
{
    free(task->message);
    task->type->free(task);
}

/* False once the time is over. */
static bool wait_until(pthread_cond_t *condition, struct kc_crew *crew, uint64_t end_ms)
{
    struct timespec end = {(time_t)(end_ms / 1000), (long)(end_ms % 1000 * 1000000)};
    return pthread_cond_clockwait(condition, &crew->lock, CLOCK_MONOTONIC, &end) == 0;
}

/* With the lock held, as are the next two. */
static void hand_back(struct kc_crew *crew, struct kc_task *task, int rc, const char *message)
{
    task->rc = rc;
    task->message = rc < 0 ? strdup(message) : NULL;
    task->session = NULL;
    task->returned = true;
    kc_list_append(&crew->finished, &task->link);
    uv_async_send(&crew->finished_signal);
}

static struct kc_task *take_task(struct lane *lane)
{
    uint64_t end_ms = kc_now_ms() + IDLE_THREAD_MS;
    lane->idle_threads++;
    while (!lane->crew->closed && lane->queued == 0 &&
           wait_until(&lane->submitted, lane->crew, end_ms))
        ;
    lane->idle_threads--;
    struct kc_task *task = KC_LIST_FIRST(&lane->queue, struct kc_task, link);
    if (task) {
        kc_list_remove(&task->link);
        lane->queued--;
    }
    return task;
}

static void run_tasks(struct lane *lane, struct kc_session *session)
{
    struct kc_crew *crew = lane->crew;
    for (struct kc_task *task; (task = take_task(lane));) {
        session->abandoned = false;
        kc_session_beat(session);
        task->session = session;
        pthread_mutex_unlock(&crew->lock);
        int rc = task->type->run(task, session);
        pthread_mutex_lock(&crew->lock);
        if (crew->closed)
            free_task(task);
        else
            hand_back(crew, task, rc, kc_error_message());
    }
}

static void *serve(void *argument)
{
    struct lane *lane = argument;
    struct kc_crew *crew = lane->crew;
    struct kc_session session = {.site = crew->site};
    sigset_t signals;
    sigfillset(&signals);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);

    pthread_mutex_lock(&crew->lock);
    run_tasks(lane, &session);
    kc_session_disconnect(&session);
    OPENSSL_thread_stop();
    lane->threads--;
    pthread_cond_signal(&crew->thread_ended);
    unref_and_unlock(crew);
    return NULL;
}

static void set_outage(struct kc_crew *crew, const char *cause)
{
    if (*crew->outage)
        return;
    snprintf(crew->outage, sizeof(crew->outage), "%s", cause);
    crew->probe_interval_ms = FIRST_PROBE_MS;
    crew->probe_ms = kc_now_ms() + FIRST_PROBE_MS;
    kc_log(LOG_WARNING, "the cluster tier %s is out of reach, so this node builds for itself: %s",
           crew->site->address.shown, cause);
}

static void close_task(struct kc_task *task, int rc, const char *message)
{
    kc_list_remove(&task->open_link);
    kc_error_set("%s", message ? message : kc_strerror(rc));
    if (task->type->done)
        task->type->done(task, rc);
}

static void collect_finished(struct kc_crew *crew)
{
    struct kc_list finished;
    kc_list_init(&finished);
    pthread_mutex_lock(&crew->lock);
    kc_list_splice(&finished, &crew->finished);
    pthread_mutex_unlock(&crew->lock);

    KC_LIST_EACH (task, &finished, struct kc_task, link) {
        kc_list_remove(&task->link);
        if (kc_list_linked(&task->open_link)) {
            if (task->rc == KC_EUNREACHABLE && task->message)
                set_outage(crew, task->message);
            close_task(task, task->rc, task->message);
        }
        free_task(task);
    }
}

static void finished_cb(uv_async_t *signal)
{
    collect_finished(signal->data);
}

static int run_probe(struct kc_task *task, struct kc_session *session)
{
    (void)task;
    return kc_backend_of(session)->ping(session);
}

static void probe_done(struct kc_task *task, int rc)
{
    struct kc_crew *crew = KC_CONTAINER(task, struct probe, task)->crew;
    crew->probing = false;
    crew->probe_interval_ms = KC_MIN(2 * crew->probe_interval_ms, LAST_PROBE_MS);
    crew->probe_ms = kc_now_ms() + crew->probe_interval_ms;
    if (rc == 0) {
        crew->outage[0] = '\0';
        kc_log(LOG_NOTICE, "the cluster tier %s is back", crew->site->address.shown);
    }
}

static void free_probe(struct kc_task *task)
{
    free(KC_CONTAINER(task, struct probe, task));
}

static const struct kc_task_type probe_type = {
    .run = run_probe, .done = probe_done, .free = free_probe};

/* Ends the overdue tasks, or all of them. One that runs stays its thread's to hand back. */
static void give_up(struct kc_crew *crew, bool all)
{
    char silent[96];
    snprintf(silent, sizeof(silent), "no answer within %s (cluster.timeout)",
             kc_format_ms(crew->site->timeout_ms).text);
    struct kc_list overdue;
    kc_list_init(&overdue);
    bool stalled = false;

    pthread_mutex_lock(&crew->lock);
    uint64_t now_ms = kc_now_ms();
    KC_LIST_EACH (task, &crew->open, struct kc_task, open_link) {
        bool running = task->session, queued = !running && !task->returned;
        bool stalls = running && task->session->alive_ms + crew->site->timeout_ms < now_ms;
        bool futile = queued && *crew->outage && task->type != &probe_type;
        if (!(running || queued) || !(all || stalls || futile || task->deadline_ms < now_ms))
            continue;
        stalled |= stalls;
        kc_list_append(&overdue, &task->open_link);
        if (running) {
            task->session->abandoned = true;
        } else {
            crew->lanes[task->type->bulky].queued--;
            hand_back(crew, task, 0, NULL);
        }
    }
    pthread_mutex_unlock(&crew->lock);

    if (stalled)
        set_outage(crew, silent);
    KC_LIST_EACH (task, &overdue, struct kc_task, open_link)
        close_task(task, KC_EUNREACHABLE, *crew->outage ? crew->outage : "it is too slow");
}

static void watch_cb(uv_timer_t *timer)
{
    struct kc_crew *crew = timer->data;
    give_up(crew, false);
    struct probe *probe;
    if (*crew->outage && !crew->probing && kc_now_ms() >= crew->probe_ms &&
        (probe = calloc(1, sizeof(*probe)))) {
        probe->crew = crew;
        crew->probing = true;
        kc_crew_submit(crew, &probe->task, &probe_type, crew->site->timeout_ms);
    }
    if (!*crew->outage && kc_list_empty(&crew->open))
        uv_timer_stop(timer);
}

void kc_crew_submit(struct kc_crew *crew, struct kc_task *task, const struct kc_task_type *type,
                    uint64_t patience_ms)
{
    *task = (struct kc_task){.type = type, .deadline_ms = kc_now_ms() + patience_ms};
    kc_list_append(&crew->open, &task->open_link);
    if (!uv_is_active((uv_handle_t *)&crew->watch))
        uv_timer_start(&crew->watch, watch_cb, WATCH_MS, WATCH_MS);

    struct lane *lane = &crew->lanes[type->bulky];
    pthread_t thread;
    pthread_mutex_lock(&crew->lock);
    if (*crew->outage && type != &probe_type) {
        hand_back(crew, task, KC_EUNREACHABLE, crew->outage);
    } else {
        kc_list_append(&lane->queue, &task->link);
        pthread_cond_signal(&lane->submitted);
        if (++lane->queued > lane->idle_threads && lane->threads < LANE_THREADS &&
            pthread_create(&thread, NULL, serve, lane) == 0) {
            pthread_detach(thread);
            lane->threads++;
            crew->references++;
        }
    }
    pthread_mutex_unlock(&crew->lock);
}

int kc_crew_new(struct kc_crew **out, uv_loop_t *loop, struct kc_site *site)
{
    /* A thread that is stuck may wake while the process exits. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    struct kc_crew *crew = malloc(sizeof(*crew));
    if (crew)
        *crew = (struct kc_crew){.site = site,
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .thread_ended = PTHREAD_COND_INITIALIZER,
                                 .references = 2};
    if (!crew || uv_async_init(loop, &crew->finished_signal, finished_cb) < 0) {
        kc_site_free(site);
        free(crew);
        return kc_fail_memory();
    }
    uv_timer_init(loop, &crew->watch);
    crew->finished_signal.data = crew->watch.data = crew;
    kc_list_init(&crew->open);
    kc_list_init(&crew->finished);
    for (size_t i = 0; i < KC_COUNT(crew->lanes); i++) {
        crew->lanes[i] = (struct lane){.crew = crew, .submitted = PTHREAD_COND_INITIALIZER};
        kc_list_init(&crew->lanes[i].queue);
    }
    *out = crew;
    return 0;
}

static void close_cb(uv_handle_t *handle)
{
    struct kc_crew *crew = handle->data;
    pthread_mutex_lock(&crew->lock);
    unref_and_unlock(crew);
}

void kc_crew_close(struct kc_crew *crew)
{
    if (!crew)
        return;
    snprintf(crew->outage, sizeof(crew->outage), "the daemon is stopping");
    while (!kc_list_empty(&crew->open)) {
        give_up(crew, true);
        collect_finished(crew);
    }

    pthread_mutex_lock(&crew->lock);
    crew->closed = true;
    for (size_t i = 0; i < KC_COUNT(crew->lanes); i++)
        pthread_cond_broadcast(&crew->lanes[i].submitted);
    uint64_t end_ms = kc_now_ms() + FAREWELL_MS;
    while (crew->lanes[0].threads + crew->lanes[1].threads > 0 &&
           wait_until(&crew->thread_ended, crew, end_ms))
        ;
    pthread_mutex_unlock(&crew->lock);
    collect_finished(crew);
    uv_close((uv_handle_t *)&crew->finished_signal, close_cb);
    uv_close((uv_handle_t *)&crew->watch, close_cb);
}

const char *kc_crew_outage(const struct kc_crew *crew)
{
    return *crew->outage ? crew->outage : NULL;
}

bool kc_crew_is_idle(const struct kc_crew *crew)
{
    KC_LIST_EACH (task, &crew->open, struct kc_task, open_link)
        if (task->type != &probe_type)
            return false;
    return true;
}
