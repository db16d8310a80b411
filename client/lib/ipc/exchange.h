/* One question to the daemon and its answer, asked again for as long as only the daemon fails. */
#pragma once

#include "client/lib/files/notes.h"
#include "client/lib/ipc/connect.h"
#include "client/lib/ipc/pool.h"
#include "client/lib/nvrtc/own_nvrtc.h"

struct kc_exchange {
    struct kc_deadline deadline;
    enum kc_connect_mode connect_mode;
    struct kc_pooled *connection;
    bool finished; /* so the connection can be used again */

    /* What the daemon's questions about files are answered from. Either may be NULL. */
    const struct kc_folders *folders;
    const struct kc_notes *notes; /* the files must still be as they were noted */
    struct kc_batch *batch;

    struct kc_own_nvrtc *nvrtc; /* or NULL; confirmed while the daemon is at work */

    uint64_t silent_ms, ticked_ms, traffic_bytes;
};

/* `request` may be NULL. */
void kc_exchange_init(struct kc_exchange *exchange, const struct kc_request *request);
void kc_exchange_deinit(struct kc_exchange *exchange);

/*
 * Connects ahead if a daemon is running, so that it wakes up while the request is put together.
 * Fails only if the caller gives up: a fault of the request is to be told before one of the daemon.
 */
int kc_exchange_knock(struct kc_exchange *exchange);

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
