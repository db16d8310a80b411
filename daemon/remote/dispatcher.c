#include "daemon/remote/dispatcher.h"

#include "common/base/units.h"
#include "daemon/base/errors.h"
#include "daemon/base/log.h"

#define CHECK_MS 50
#define FIRST_PING_MS 250
#define LAST_PING_MS (10 * KC_SECOND_MS)
#define POOL_THREADS 4

enum state {
    QUEUED,
    RUNNING,
    RETURNED,
    REFUSED, /* during an outage, so no pool has it */
};

struct kc_dispatcher {
    const struct kc_backend *backend;
    struct kc_endpoint *endpoint;
    struct kc_thread_pool *pools[2]; /* the second is for bulky work */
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

static void run_cb(struct kc_work *base, int rc)
{
    struct kc_remote_work *work = OF_BASE(base);
    if (rc == KC_EUNREACHABLE)
        set_outage(work->dispatcher, kc_error_message());
    kc_list_remove(&work->link);
    if (work->type->done)
        work->type->done(work, rc);
}

static void free_work(struct kc_work *base)
{
    OF_BASE(base)->type->free(OF_BASE(base));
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
    bool refused = work->state == REFUSED;
    kc_list_remove(&work->link);
    work->session.abandoned = true;
    if (!refused)
        kc_thread_pool_cancel(dispatcher->pools[work->type->bulky], &work->base);
    kc_error_set("%s", *dispatcher->outage ? dispatcher->outage : "it is too slow");
    if (work->type->done)
        work->type->done(work, KC_EUNREACHABLE);
    if (refused)
        free_work(&work->base);
}

static bool is_hopeless(const struct kc_remote_work *work, uint64_t now_ms)
{
    struct kc_dispatcher *dispatcher = work->dispatcher;
    uint64_t timeout_ms = dispatcher->endpoint->timeout_ms;
    enum state state = work->state;
    if (state == RUNNING && work->session.alive_ms + timeout_ms < now_ms) {
        kc_error_set("no answer within %s (cluster.timeout)", kc_format_ms(timeout_ms).text);
        set_outage(dispatcher, kc_error_message());
        return true;
    }
    if (state == REFUSED || (state == QUEUED && *dispatcher->outage && work->type != &pinging))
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
    if (!*dispatcher->outage && kc_list_empty(&dispatcher->open))
        uv_timer_stop(timer);
}

void kc_dispatcher_submit(struct kc_dispatcher *dispatcher, struct kc_remote_work *work,
                          const struct kc_remote_work_type *type, uint64_t limit_ms)
{
    static const struct kc_work_type base_type = {run, run_cb, free_work};
    bool refused = *dispatcher->outage && type != &pinging;
    *work = (struct kc_remote_work){
        .type = type,
        .dispatcher = dispatcher,
        .session = {.backend = dispatcher->backend, .endpoint = dispatcher->endpoint},
        .state = refused ? REFUSED : QUEUED,
        .deadline_ms = kc_now_ms() + limit_ms,
    };
    kc_list_append(&dispatcher->open, &work->link);
    if (refused || !uv_is_active((uv_handle_t *)&dispatcher->timer))
        uv_timer_start(&dispatcher->timer, check_cb, refused ? 0 : CHECK_MS, CHECK_MS);
    if (!refused)
        kc_thread_pool_submit(dispatcher->pools[type->bulky], &work->base, &base_type, false);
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
    for (size_t i = 0; rc == 0 && i < KC_COUNT(dispatcher->pools); i++)
        rc = kc_thread_pool_new(&dispatcher->pools[i], loop, 0, POOL_THREADS, backend->disconnect);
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
        kc_thread_pool_close(dispatcher->pools[i]);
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
