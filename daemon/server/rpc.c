#include "daemon/server/rpc.h"

#include "common/base/error.h"
#include "daemon/cache/transfer.h"

void kc_exchange_init(struct kc_exchange *exchange, const struct kc_exchange_type *type,
                      struct kc_connection *connection)
{
    *exchange = (struct kc_exchange){.type = type,
                                     .connection = connection,
                                     .server = connection->server,
                                     .user = connection->peer.user};
    connection->exchange = exchange;
}

int kc_exchange_take_keys(struct kc_exchange *exchange, struct kc_span fields, size_t bytes_each,
                          struct kc_buffer *keys)
{
    int rc = kc_user_charge(exchange->user, &exchange->charge,
                            kc_fields_count(fields, KC_TAG_KEY) * bytes_each);
    if (rc < 0)
        return rc;
    KC_FIELDS_EACH (key, fields, KC_TAG_KEY) {
        if (key.size != sizeof(struct kc_digest))
            return kc_fail(KC_EPROTOCOL, "an entry's key is malformed");
        kc_buffer_append(keys, key);
    }
    return kc_buffer_check(keys);
}

void kc_exchange_ask_store(struct kc_exchange *exchange, struct kc_store_job *job,
                           void (*run)(struct kc_store_job *, struct kc_db *),
                           void (*done)(struct kc_store_job *))
{
    *job = (struct kc_store_job){.run = run, .done = done};
    exchange->steps++;
    kc_transfer_save_uses(&exchange->server->catalog);
    kc_store_write(exchange->server->store, job);
}

static void free_if_over(struct kc_exchange *exchange)
{
    if (exchange->connection || exchange->steps > 0)
        return;
    kc_charge_deinit(&exchange->charge);
    exchange->type->free(exchange);
}

bool kc_exchange_resume(struct kc_exchange *exchange)
{
    bool goes_on = exchange->connection;
    exchange->steps--;
    free_if_over(exchange);
    return goes_on;
}

void kc_exchange_report(struct kc_exchange *exchange, json_t *report)
{
    struct kc_connection *connection = exchange->connection;
    int rc = kc_connection_report(connection, report);
    if (rc < 0)
        kc_connection_refuse(connection, rc);
    else
        kc_exchange_disown(KC_TAKE(connection->exchange));
}

void kc_exchange_fail(struct kc_exchange *exchange, int rc)
{
    kc_connection_refuse(exchange->connection, rc);
}

int kc_exchange_receive(struct kc_exchange *exchange, enum kc_message_type type,
                        struct kc_span body)
{
    if (exchange->steps > 0 || !exchange->type->receive)
        return kc_fail(KC_EPROTOCOL, "message %u came out of turn", type);
    return exchange->type->receive(exchange, type, body);
}

void kc_exchange_disown(struct kc_exchange *exchange)
{
    if (!exchange)
        return;
    exchange->connection = NULL;
    free_if_over(exchange);
}
