/* One message to the daemon and its answer. It is sent again after a restart or a RETRY. */
#pragma once

#include "client/lib/ipc/answers.h"
#include "client/lib/ipc/connect.h"
#include "client/lib/ipc/suspension.h"

/* It must not be moved. */
struct kc_exchange {
    struct kc_deadline deadline;
    struct kc_patience patience; /* `gave_up` also tells that the daemon is too limited */
    bool is_optional;            /* the caller can build without the daemon */
    enum kc_connect_mode connect_mode;
    struct kc_pooled *connection;
    bool keeps_daemon; /* however old: this is a STOP, or replacing it was tried */
    bool finished;     /* so the connection can be used again */

    struct kc_answers answers;

    /* Optional work to do while the daemon does its own. A failure cancels the exchange. */
    int (*after_send)(struct kc_exchange *exchange);

    struct kc_suspension suspension;
    uint64_t traffic_bytes;
};

/* `wait` may be NULL. */
void kc_exchange_init(struct kc_exchange *exchange, const struct kc_wait_options *wait);
void kc_exchange_deinit(struct kc_exchange *exchange);

/*
 * Connects if a daemon is running, so that it wakes up while the request is put together. It fails
 * only if the caller gives up, so that a bad request is reported before an unreachable daemon.
 */
int kc_exchange_connect_early(struct kc_exchange *exchange);

/*
 * Sends `head` and `tail` as one message. The answer is RESULT, LEASE, REPORT or ERROR, and is
 * valid until the exchange is run again or ends. After LEASE, running it again uses the same
 * connection.
 */
int kc_exchange_run(struct kc_exchange *exchange, enum kc_message_type type, struct kc_span head,
                    struct kc_span tail, struct kc_message *answer);

/* Answers the daemon's CHUNK or MORE, which EXPORT and IMPORT get. It does not ask again. */
int kc_exchange_continue(struct kc_exchange *exchange, enum kc_message_type type,
                         struct kc_span body, struct kc_message *answer);

/* Runs a command such as STATS, and appends its JSON. STOP returns once the daemon has exited. */
int kc_exchange_command(enum kc_message_type type, struct kc_span fields, struct kc_buffer *json);
