#include "client/lib/ipc/exchange.h"

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/units.h"
#include "common/wire/greeting.h"

/* A busy daemon sends WAIT every second. One that drains (30 s by default) accepts nobody. */
#define SILENCE_MS (45 * KC_SECOND_MS)

/* Retries are bounded, since the request itself may be what kills the daemon or its worker. */
#define MAX_LOST_CONNECTIONS 50
#define MAX_RETRIES 10

void kc_exchange_init(struct kc_exchange *exchange, const struct kc_wait_options *wait)
{
    *exchange = (struct kc_exchange){.connect_mode = KC_CONNECT_ANY};
    kc_deadline_init(&exchange->deadline, wait);
}

void kc_exchange_deinit(struct kc_exchange *exchange)
{
    if (exchange->finished)
        kc_pool_release(KC_TAKE(exchange->connection));
    else
        kc_pool_close(KC_TAKE(exchange->connection));
}

/* Silence is counted in ticks, so that time in which this process was suspended does not count. */
static int on_idle(void *context)
{
    struct kc_exchange *exchange = context;
    uint64_t now_ms = kc_now_ms(), traffic_bytes = exchange->connection->link.traffic_bytes;
    exchange->silent_ms += KC_MIN(now_ms - exchange->ticked_ms, (uint64_t)2 * KC_TICK_MS);
    if (traffic_bytes != exchange->traffic_bytes)
        exchange->silent_ms = 0;
    exchange->ticked_ms = now_ms;
    exchange->traffic_bytes = traffic_bytes;
    if (exchange->silent_ms > SILENCE_MS)
        return kc_fail(KC_ETIMEOUT, "the daemon has not answered for %s; is it suspended?",
                       kc_format_ms(SILENCE_MS).text);
    return kc_deadline_check(&exchange->deadline);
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
    rc = kc_connect(link->fd, mode, &exchange->deadline, &exchange->connection->greeting);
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
    return rc == KC_ECANCELED || rc == KC_ETIMEOUT ? rc : 0;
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
            kc_deadline_set_status(&exchange->deadline, kc_get_text(answer->body, KC_TAG_TEXT));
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
    rc = kc_connect_replace_daemon(&exchange->deadline);
    return rc < 0 ? rc : KC_EUNREACHABLE;
}

int kc_exchange_run(struct kc_exchange *exchange, enum kc_message_type type, struct kc_span head,
                    struct kc_span tail, struct kc_message *answer)
{
    exchange->finished = false;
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
