#include "client/lib/ipc/exchange.h"

#include "client/lib/ipc/memory_report.h"
#include "common/base/error.h"
#include "common/base/limits.h"
#include "common/wire/greeting.h"

/* Retries are bounded, since the request itself may be what kills the daemon or its worker. */
#define MAX_LOST_CONNECTIONS 50
#define MAX_RETRIES 10

/* A private daemon's workers may keep being killed for the limits of another job's cgroup. */
#define MAX_OPTIONAL_RETRIES 3

void kc_exchange_init(struct kc_exchange *exchange, const struct kc_wait_options *wait)
{
    *exchange = (struct kc_exchange){.connect_mode = KC_CONNECT_ANY,
                                     .patience.deadline = &exchange->deadline};
    kc_deadline_init(&exchange->deadline, wait);
}

void kc_exchange_deinit(struct kc_exchange *exchange)
{
    if (exchange->finished)
        kc_pool_release(KC_TAKE(exchange->connection));
    else
        kc_pool_close(KC_TAKE(exchange->connection));
}

static int on_idle(void *context)
{
    struct kc_exchange *exchange = context;
    const struct kc_pooled *connection = exchange->connection;
    if (connection->link.traffic_bytes != exchange->traffic_bytes)
        exchange->suspension = (struct kc_suspension){0};
    exchange->traffic_bytes = connection->link.traffic_bytes;

    /* A daemon that cannot be watched may just be restarting, which is worth an uncached build, but
     * no error. */
    bool is_patient = exchange->patience.waits_out_suspension ||
                      (!exchange->is_optional && connection->daemon_pid <= 1);
    int rc = kc_suspension_tick(&exchange->suspension, kc_buffer_text(&connection->socket),
                                connection->daemon_pid, is_patient);
    exchange->patience.gave_up = rc < 0;
    return rc < 0 ? rc : kc_deadline_check(&exchange->deadline);
}

static int connect_to_daemon(struct kc_exchange *exchange, enum kc_connect_mode mode)
{
    bool is_new = false;
    int rc = exchange->connection ? 0 : kc_pool_acquire(&exchange->connection, &is_new);
    if (rc < 0)
        return rc;
    struct kc_link *link = &exchange->connection->link;
    link->idle = on_idle;
    link->context = exchange;
    if (!is_new)
        return 0;
    kc_link_set_tick(link, KC_TICK_MS);
    exchange->suspension = (struct kc_suspension){0};
    rc = kc_connect(exchange->connection, mode, &exchange->patience);
    exchange->connection->greeting = exchange->connection->is_private;
    if (rc < 0 || !exchange->connection->greeting)
        return rc;
    rc = kc_greeting_send(link);
    return rc == KC_EUNREACHABLE ? 0 : rc; /* which the wait for its answer finds too */
}

int kc_exchange_connect_early(struct kc_exchange *exchange)
{
    int rc = connect_to_daemon(exchange, KC_CONNECT_RUNNING);
    /* A new connection may hold a refusal, which must not be left for another request to read. */
    exchange->finished =
        rc == 0 && !exchange->connection->greeting && exchange->connection->link.traffic_bytes > 0;
    if (rc < 0)
        kc_pool_close(KC_TAKE(exchange->connection));
    return rc == KC_ECANCELED || (rc == KC_ETIMEOUT && !exchange->patience.gave_up) ? rc : 0;
}

static int take_wait(struct kc_exchange *exchange, struct kc_span fields)
{
    kc_deadline_set_status(&exchange->deadline, kc_get_text(fields, KC_TAG_TEXT));
    return kc_get_number(fields, KC_TAG_MEASURE)
               ? kc_memory_report_send(&exchange->connection->link)
               : 0;
}

static int await_answer(struct kc_exchange *exchange, struct kc_message *answer)
{
    struct kc_link *link = &exchange->connection->link;
    for (;;) {
        kc_link_spin(link);
        int rc = kc_link_receive(link, answer);
        if (rc < 0)
            return rc;
        if (answer->type == KC_MSG_WAIT)
            rc = take_wait(exchange, answer->body);
        else if (answer->type == KC_MSG_STAT || answer->type == KC_MSG_READ)
            rc = kc_answers_send(&exchange->answers, answer, link, &exchange->deadline);
        else
            return answer->type == KC_MSG_CHUNK ? 0 : kc_fields_check(answer->body);

        /* If the daemon hung up on our answer, its ERROR is still there to be read. */
        if ((rc < 0 && rc != KC_EUNREACHABLE) || (rc = kc_deadline_check(&exchange->deadline)) < 0)
            return rc;
    }
}

/* Takes the greeting's answer. KC_EUNREACHABLE means that the daemon may be another by now. */
static int finish_greeting(struct kc_exchange *exchange)
{
    exchange->connection->greeting = false;
    struct kc_message answer;
    int rc = await_answer(exchange, &answer);
    if (rc < 0 || answer.type != KC_MSG_REPORT)
        return rc < 0 ? rc : kc_get_error(answer.body);
    if (exchange->keeps_daemon || !kc_greeting_is_replaceable(&exchange->connection->link, &answer))
        return 0;
    exchange->keeps_daemon = true;
    rc = kc_connect_replace_daemon(exchange->connection->socket.data, &exchange->patience);
    return rc < 0 ? rc : KC_EUNREACHABLE;
}

/* Whether the answer may be due to the limits of the job that started a private daemon. */
static bool is_too_limited(const struct kc_exchange *exchange, const struct kc_message *answer,
                           unsigned retries)
{
    if (!exchange->is_optional || !exchange->connection->is_private ||
        (answer->type != KC_MSG_RETRY && answer->type != KC_MSG_ERROR))
        return false;
    int code = kc_get_error(answer->body);
    bool is_shortage = code == KC_ELIMIT || code == KC_ENOMEM || code == KC_ECRASH ||
                       code == KC_ETOOLCHAIN || code == KC_EIO;
    return is_shortage && (answer->type == KC_MSG_RETRY
                               ? code == KC_ECRASH && retries + 1 >= MAX_OPTIONAL_RETRIES
                               : kc_limits_compare(exchange->connection->daemon_pid).is_tighter);
}

int kc_exchange_run(struct kc_exchange *exchange, enum kc_message_type type, struct kc_span head,
                    struct kc_span tail, struct kc_message *answer)
{
    exchange->finished = exchange->patience.gave_up = false;
    for (unsigned lost = 0, retries = 0;;) {
        int rc = connect_to_daemon(exchange, exchange->connect_mode);
        if (rc < 0)
            return rc;
        if (exchange->connection->greeting)
            rc = finish_greeting(exchange);
        if (rc == 0) {
            rc = kc_link_send(&exchange->connection->link, type, head, tail);
            if (exchange->after_send && exchange->after_send(exchange) < 0)
                return KC_ECANCELED;
            if (rc == 0 || rc == KC_EUNREACHABLE)
                rc = await_answer(exchange, answer);
        }

        if (rc == 0 && is_too_limited(exchange, answer, retries)) {
            exchange->patience.gave_up = true;
            rc = kc_get_error(answer->body);
            return kc_fail(rc, "the daemon is too limited: %s",
                           kc_get_text(answer->body, KC_TAG_TEXT));
        }
        if (rc == 0 && answer->type != KC_MSG_RETRY) {
            exchange->finished = answer->type == KC_MSG_RESULT || answer->type == KC_MSG_REPORT;
            return 0;
        }
        if (rc == 0 && ++retries == MAX_RETRIES)
            return kc_get_error(answer->body);
        if (rc < 0 && rc != KC_EUNREACHABLE)
            return rc;
        if (rc < 0 && ++lost == MAX_LOST_CONNECTIONS)
            return kc_fail(rc, "the daemon closed the connection %u times over this request", lost);

        if (exchange->connect_mode == KC_CONNECT_ANY)
            exchange->connect_mode = KC_CONNECT_AGAIN;
        kc_pool_close(KC_TAKE(exchange->connection));
    }
}

int kc_exchange_continue(struct kc_exchange *exchange, enum kc_message_type type,
                         struct kc_span body, struct kc_message *answer)
{
    exchange->patience.waits_out_suspension = true; /* or the work so far would be lost */
    int rc = kc_link_send(&exchange->connection->link, type, body, (struct kc_span){0});
    return rc == 0 || rc == KC_EUNREACHABLE ? await_answer(exchange, answer) : rc;
}

static int await_exit(struct kc_link *link)
{
    link->idle = NULL; /* its drain_timeout bounds this */
    struct kc_message message;
    int rc = kc_link_receive(link, &message);
    return rc == KC_EUNREACHABLE ? 0 : rc;
}

int kc_exchange_command(enum kc_message_type type, struct kc_span fields, struct kc_buffer *json)
{
    KC_CLEANUP(kc_exchange_deinit) struct kc_exchange exchange;
    kc_exchange_init(&exchange, NULL);
    if (type == KC_MSG_STOP) {
        exchange.connect_mode = KC_CONNECT_RUNNING;
        exchange.keeps_daemon = true;
    }
    struct kc_message answer;
    int rc = kc_exchange_run(&exchange, type, fields, (struct kc_span){0}, &answer);
    if (rc < 0)
        return rc;
    if (answer.type != KC_MSG_REPORT)
        return kc_get_error(answer.body);
    kc_buffer_append(json, kc_get(answer.body, KC_TAG_JSON));
    if (type != KC_MSG_STOP)
        return kc_buffer_check(json);
    exchange.finished = false;
    return await_exit(&exchange.connection->link);
}
