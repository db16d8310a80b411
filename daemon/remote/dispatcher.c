#include "daemon/remote/dispatcher.h"

#include "common/base/units.h"
#include "daemon/base/errors.h"
#include "daemon/base/log.h"

#define CHECK_MS 50
#define FIRST_PING_MS 250
#define LAST_PING_MS (10 * KC_SECOND_MS)
#define MIN_WINDOW 4
#define FIRST_WINDOW 8
#define WINDOW_BYTES (UINT64_C(16) << 20) /* unless fewer than MIN_WINDOW items run */
#define QUICK_PER_TIMEOUT 4
#define MOST_GROWTH UINT64_C(3) /* of the window, for an item that was quick */

enum state {
    HELD, /* until the window has room */
    QUEUED,
    RUNNING,
    RETURNED,
    REFUSED, /* during an outage, so no pool has it */
};

struct pool {
    struct kc_thread_pool *threads;
    struct kc_list held, held_urgent; /* each in the order of arrival */
    unsigned window;
    unsigned running; /* in the window */
    uint64_t running_bytes;
    uint64_t answered_ms; /* when an item last ended with an answer */
};

struct kc_dispatcher {
    const struct kc_backend *backend;
    struct kc_endpoint *endpoint;
    struct pool pools[2]; /* the second is for bulky work */
    struct kc_list open;
    uv_timer_t timer;

    char outage[512];
    char refusal[512]; /* of the latest probe */
    struct kc_list probe_waiters;
    bool pinging;
    uint64_t ping_ms, ping_interval_ms;
};

#define OF_BASE(pointer) KC_CONTAINER(pointer, struct kc_remote_work, base)

static void set_outage(struct kc_dispatcher *dispatcher, const char *cause)
{
    if (*dispatcher->outage)
        return;
    snprintf(dispatcher->outage, sizeof(dispatcher->outage), "%s", cause);
    dispatcher->ping_interval_ms = FIRST_PING_MS;
    dispatcher->ping_ms = kc_now_ms() + FIRST_PING_MS;
    kc_log(LOG_WARNING, "the cluster tier %s is out of reach, so this node builds for itself: %s",
           dispatcher->endpoint->address.shown, cause);
}

static int run(struct kc_work *base)
{
    struct kc_remote_work *work = OF_BASE(base);
    kc_session_mark_alive(&work->session);
    work->state = RUNNING;
    work->session.connection = base->thread_data;
    int rc = work->type->run(work, &work->session);
    base->thread_data = work->session.connection;
    work->state = RETURNED;
    return rc;
}

static struct pool *pool_of(const struct kc_remote_work *work)
{
    return &work->dispatcher->pools[work->type->bulky];
}

static void start(struct kc_remote_work *work);

static struct kc_remote_work *next_held(const struct pool *pool)
{
    const struct kc_list *list =
        kc_list_empty(&pool->held_urgent) ? &pool->held : &pool->held_urgent;
    return KC_LIST_FIRST(list, struct kc_remote_work, queue_link);
}

static void fill_window(struct pool *pool)
{
    for (struct kc_remote_work *work; (work = next_held(pool));) {
        if (*work->dispatcher->outage || pool->running >= pool->window ||
            (pool->running >= MIN_WINDOW && pool->running_bytes + work->bytes > WINDOW_BYTES))
            break;
        kc_list_remove(&work->queue_link);
        work->in_window = true;
        pool->running++;
        pool->running_bytes += work->bytes;
        start(work);
    }
}

/* As in TCP's slow start, but by no more than keeps an item in time if the backend is saturated. */
static void leave_window(struct kc_remote_work *work)
{
    struct pool *pool = pool_of(work);
    unsigned most = work->dispatcher->backend->most_at_once;
    uint64_t quick_ms = work->dispatcher->endpoint->timeout_ms / QUICK_PER_TIMEOUT;
    uint64_t growth = KC_MIN(quick_ms / (kc_now_ms() - work->started_ms + 1), MOST_GROWTH);
    if (growth == 0)
        pool->window = KC_MAX(pool->window - 1, (unsigned)MIN_WINDOW);
    else if (next_held(pool) && pool->running >= pool->window)
        pool->window = KC_MIN(pool->window + (unsigned)growth, most ? most : KC_MAX_WINDOW);
    pool->running--;
    pool->running_bytes -= work->bytes;
    fill_window(pool);
}

static void close_work(struct kc_remote_work *work)
{
    kc_list_remove(&work->link);
    kc_list_remove(&work->queue_link);
    if (work->in_window)
        leave_window(work);
}

static void run_cb(struct kc_work *base, int rc)
{
    struct kc_remote_work *work = OF_BASE(base);
    if (rc == KC_EUNREACHABLE)
        set_outage(work->dispatcher, kc_error_message());
    else
        pool_of(work)->answered_ms = kc_now_ms();
    close_work(work);
    if (work->type->done)
        work->type->done(work, rc);
}

static void free_work(struct kc_work *base)
{
    OF_BASE(base)->type->free(OF_BASE(base));
}

static void start(struct kc_remote_work *work)
{
    static const struct kc_work_type base_type = {run, run_cb, free_work};
    work->state = QUEUED;
    work->started_ms = kc_now_ms();
    work->deadline_ms = KC_MIN(work->deadline_ms, work->started_ms + work->limit_ms);
    kc_thread_pool_submit(pool_of(work)->threads, &work->base, &base_type, false);
}

struct probe {
    struct kc_remote_work work;
    struct kc_endpoint *endpoint;
};

static int ping(struct kc_remote_work *work, struct kc_session *session)
{
    const struct kc_backend *backend = session->backend;
    int rc = kc_endpoint_make_key(KC_CONTAINER(work, struct probe, work)->endpoint);
    if (rc < 0 || (rc = backend->ping(session)) < 0)
        return rc;

    /* Names start alike, so that probes leave only one subfolder behind. */
    struct kc_location location = {0};
    uv_random(NULL, NULL, location.name.bytes + 1, sizeof(location.name) - 1, 0, NULL);
    KC_BUFFER(copy);
    if ((rc = backend->put(session, location, KC_SPAN_OF(location.name))) < 0)
        return rc;
    rc = backend->get(session, location, &copy);
    return KC_MIN(backend->drop(session, location), rc);
}

static void ping_cb(struct kc_remote_work *work, int rc)
{
    struct kc_dispatcher *dispatcher = work->dispatcher;
    dispatcher->pinging = false;
    dispatcher->ping_interval_ms = KC_MIN(2 * dispatcher->ping_interval_ms, LAST_PING_MS);
    dispatcher->ping_ms = kc_now_ms() + dispatcher->ping_interval_ms;
    bool answered = rc != KC_EUNREACHABLE;
    snprintf(dispatcher->refusal, sizeof(dispatcher->refusal), "%s",
             rc < 0 ? kc_error_text(rc) : "");
    if (answered && *dispatcher->outage) {
        dispatcher->outage[0] = '\0';
        kc_log(LOG_NOTICE, "the cluster tier %s is back", dispatcher->endpoint->address.shown);
    }
    kc_waiters_wake(&dispatcher->probe_waiters);
}

static void free_ping(struct kc_remote_work *work)
{
    free(KC_CONTAINER(work, struct probe, work));
}

static const struct kc_remote_work_type pinging = {.run = ping, .done = ping_cb, .free = free_ping};

int kc_dispatcher_probe(struct kc_dispatcher *dispatcher, struct kc_waiter *waiter)
{
    if (!dispatcher->pinging) {
        struct probe *probe = malloc(sizeof(*probe));
        if (!probe)
            return kc_fail_memory();
        probe->endpoint = dispatcher->endpoint;
        dispatcher->pinging = true;
        kc_dispatcher_submit(dispatcher, &probe->work, &pinging,
                             2 * dispatcher->endpoint->timeout_ms);
    }
    if (waiter)
        kc_list_append(&dispatcher->probe_waiters, &waiter->link);
    return 0;
}

/* A thread that runs the work goes on, but its result is dropped. */
static void give_up(struct kc_remote_work *work)
{
    struct kc_dispatcher *dispatcher = work->dispatcher;
    bool started = work->state != REFUSED && work->state != HELD;
    close_work(work);
    work->session.abandoned = true;
    if (started)
        kc_thread_pool_cancel(pool_of(work)->threads, &work->base);
    kc_error_set("%s", *dispatcher->outage ? dispatcher->outage : "it is too slow");
    if (work->type->done)
        work->type->done(work, KC_EUNREACHABLE);
    if (!started)
        free_work(&work->base);
}

static bool is_hopeless(const struct kc_remote_work *work, uint64_t now_ms)
{
    struct kc_dispatcher *dispatcher = work->dispatcher;
    uint64_t timeout_ms = dispatcher->endpoint->timeout_ms;
    enum state state = work->state;
    if (state == RUNNING && work->session.alive_ms + timeout_ms < now_ms) {
        /* Of thousands of requests to a bucket a few stall, which must not fail all the others. */
        if (pool_of(work)->answered_ms + timeout_ms / 2 < now_ms) {
            kc_error_set("no answer within %s (cluster.timeout)", kc_format_ms(timeout_ms).text);
            set_outage(dispatcher, kc_error_message());
        }
        return true;
    }
    if (state == REFUSED || (state <= QUEUED && *dispatcher->outage && work->type != &pinging))
        return true;
    return state != RETURNED && work->deadline_ms < now_ms;
}

static void check_cb(uv_timer_t *timer)
{
    struct kc_dispatcher *dispatcher = KC_CONTAINER(timer, struct kc_dispatcher, timer);
    uint64_t now_ms = kc_now_ms();
    KC_LIST_EACH (work, &dispatcher->open, struct kc_remote_work, link)
        if (is_hopeless(work, now_ms))
            give_up(work);

    if (*dispatcher->outage && now_ms >= dispatcher->ping_ms)
        kc_dispatcher_probe(dispatcher, NULL);
    for (size_t i = 0; i < KC_COUNT(dispatcher->pools); i++) {
        struct pool *pool = &dispatcher->pools[i];
        if (pool->running == 0) /* by the next time, other nodes may have made it busy */
            pool->window = FIRST_WINDOW;
        fill_window(pool);
    }
    if (!*dispatcher->outage && kc_list_empty(&dispatcher->open))
        uv_timer_stop(timer);
}

/* False if it is refused. */
static bool open_work(struct kc_dispatcher *dispatcher, struct kc_remote_work *work,
                      const struct kc_remote_work_type *type, uint64_t limit_ms)
{
    bool refused = *dispatcher->outage && type != &pinging;
    *work = (struct kc_remote_work){
        .type = type,
        .dispatcher = dispatcher,
        .session = {.backend = dispatcher->backend,
                    .endpoint = dispatcher->endpoint,
                    .bulky = type->bulky},
        .state = refused ? REFUSED : HELD,
        .limit_ms = limit_ms,
        .deadline_ms = UINT64_MAX,
    };
    kc_list_append(&dispatcher->open, &work->link);
    if (refused || !uv_is_active((uv_handle_t *)&dispatcher->timer))
        uv_timer_start(&dispatcher->timer, check_cb, refused ? 0 : CHECK_MS, CHECK_MS);
    return !refused;
}

void kc_dispatcher_submit(struct kc_dispatcher *dispatcher, struct kc_remote_work *work,
                          const struct kc_remote_work_type *type, uint64_t limit_ms)
{
    if (open_work(dispatcher, work, type, limit_ms))
        start(work);
}

void kc_dispatcher_enqueue(struct kc_dispatcher *dispatcher, struct kc_remote_work *work,
                           const struct kc_remote_work_type *type, uint64_t limit_ms,
                           uint64_t bytes, bool urgent)
{
    if (!open_work(dispatcher, work, type, limit_ms))
        return;
    work->bytes = bytes;
    kc_list_append(&pool_of(work)->held, &work->queue_link);
    if (urgent)
        kc_dispatcher_make_urgent(work);
    else
        fill_window(pool_of(work));
}

void kc_dispatcher_make_urgent(struct kc_remote_work *work)
{
    if (work->state != HELD || work->deadline_ms != UINT64_MAX)
        return;
    work->deadline_ms = kc_now_ms() + work->limit_ms;
    kc_list_append(&pool_of(work)->held_urgent, &work->queue_link);
    fill_window(pool_of(work));
}

int kc_dispatcher_new(struct kc_dispatcher **out, uv_loop_t *loop, const struct kc_backend *backend,
                      struct kc_endpoint *endpoint)
{
    struct kc_dispatcher *dispatcher = malloc(sizeof(*dispatcher));
    if (!dispatcher)
        return kc_fail_memory();
    *dispatcher = (struct kc_dispatcher){.backend = backend, .endpoint = endpoint};
    kc_list_init(&dispatcher->open);
    kc_list_init(&dispatcher->probe_waiters);
    uv_timer_init(loop, &dispatcher->timer);
    if (kc_endpoint_make_key(endpoint) < 0) {
        set_outage(dispatcher, kc_error_message());
        uv_timer_start(&dispatcher->timer, check_cb, CHECK_MS, CHECK_MS);
    }

    int rc = 0;
    for (size_t i = 0; rc == 0 && i < KC_COUNT(dispatcher->pools); i++) {
        struct pool *pool = &dispatcher->pools[i];
        kc_list_init(&pool->held);
        kc_list_init(&pool->held_urgent);
        pool->window = FIRST_WINDOW;
        rc = kc_thread_pool_new(&pool->threads, loop, 0, KC_MAX_WINDOW, backend->disconnect);
    }
    if (rc < 0)
        kc_dispatcher_close(dispatcher);
    else
        *out = dispatcher;
    return rc;
}

static void close_cb(uv_handle_t *timer)
{
    free(KC_CONTAINER(timer, struct kc_dispatcher, timer));
}

void kc_dispatcher_close(struct kc_dispatcher *dispatcher)
{
    if (!dispatcher)
        return;
    snprintf(dispatcher->outage, sizeof(dispatcher->outage), "the daemon is stopping");
    while (!kc_list_empty(&dispatcher->open))
        give_up(KC_LIST_FIRST(&dispatcher->open, struct kc_remote_work, link));
    for (size_t i = 0; i < KC_COUNT(dispatcher->pools); i++)
        kc_thread_pool_close(dispatcher->pools[i].threads);
    uv_close((uv_handle_t *)&dispatcher->timer, close_cb);
}

const char *kc_dispatcher_outage(const struct kc_dispatcher *dispatcher)
{
    return *dispatcher->outage ? dispatcher->outage : NULL;
}

const char *kc_dispatcher_trouble(const struct kc_dispatcher *dispatcher)
{
    if (*dispatcher->outage)
        return dispatcher->outage;
    return *dispatcher->refusal ? dispatcher->refusal : NULL;
}

bool kc_dispatcher_is_idle(const struct kc_dispatcher *dispatcher)
{
    KC_LIST_EACH (work, &dispatcher->open, struct kc_remote_work, link)
        if (work->type != &pinging)
            return false;
    return true;
}
