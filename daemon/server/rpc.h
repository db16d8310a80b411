/*
 * What KEEP, EXPORT and IMPORT have in common: they take several steps on other threads, may hear
 * from their client again, and end with a report.
 */
#pragma once

#include <jansson.h>

#include "daemon/server/connection.h"

struct kc_exchange;

struct kc_exchange_type {
    /* Takes MORE or CHUNK, while no step is under way. NULL if the client has no more to say. */
    int (*receive)(struct kc_exchange *exchange, enum kc_message_type type, struct kc_span body);
    void (*free)(struct kc_exchange *exchange);
};

/* Embedded in what it works on, which lasts until the exchange is over and no step is under way. */
struct kc_exchange {
    const struct kc_exchange_type *type;
    struct kc_connection *connection; /* NULL once it is over */
    struct kc_server *server;
    struct kc_user *user;
    struct kc_charge charge;
    unsigned steps;
};

/* Each sets the connection's `exchange`. After an error the caller refuses the connection. */
int kc_keep_start(struct kc_connection *connection, struct kc_span fields);
int kc_export_start(struct kc_connection *connection, struct kc_span fields);
int kc_import_start(struct kc_connection *connection);

void kc_exchange_init(struct kc_exchange *exchange, const struct kc_exchange_type *type,
                      struct kc_connection *connection);

/* Appends the KEY fields to an array of digests, and charges `bytes_each` for them. */
int kc_exchange_take_keys(struct kc_exchange *exchange, struct kc_span fields, size_t bytes_each,
                          struct kc_buffer *keys);

/* Starts a step on the store's thread, behind the writes and uses so far. */
void kc_exchange_ask_store(struct kc_exchange *exchange, struct kc_store_job *job,
                           void (*run)(struct kc_store_job *, struct kc_db *),
                           void (*done)(struct kc_store_job *));

/* Ends a step. False if the exchange is over, and then perhaps freed. */
bool kc_exchange_resume(struct kc_exchange *exchange);

/* Both end the exchange. The first takes the report over. */
void kc_exchange_report(struct kc_exchange *exchange, json_t *report);
void kc_exchange_fail(struct kc_exchange *exchange, int rc);

int kc_exchange_receive(struct kc_exchange *exchange, enum kc_message_type type,
                        struct kc_span body);

/* For a connection that lets go of it. Takes NULL. */
void kc_exchange_disown(struct kc_exchange *exchange);
