/*
 * An exchange other than a lookup. It runs work on other threads, may hear from its
 * client again, and ends with a report in JSON.
 */
#pragma once

#include <jansson.h>

#include "daemon/lookup/services.h"
#include "daemon/store/selection.h"
#include "daemon/users/peer.h"

/* What an RPC knows of the connection that it came on. */
struct kc_caller {
    struct kc_services *services;
    struct kc_peer peer;
    struct kc_rpc *rpc;     /* the one under way, or NULL */
    unsigned json_failures; /* kc_json_failures() when the latest began */

    /* Answers with ERROR and the thread's message, lets go of the RPC, and closes. */
    void (*refuse)(struct kc_caller *caller, int rc);
};

/* Answers with a REPORT, which it takes over. */
int kc_caller_report(struct kc_caller *caller, json_t *report);

struct kc_rpc_type {
    /* Takes MORE or CHUNK, while no work is under way. NULL if the client has no more to say. */
    int (*receive)(struct kc_rpc *rpc, enum kc_message_type type, struct kc_span body);
    void (*free)(struct kc_rpc *rpc);
};

/* Embedded in what it works on, which lasts until the RPC is over and no work is under way. */
struct kc_rpc {
    const struct kc_rpc_type *type;
    struct kc_caller *caller; /* NULL once it is over */
    struct kc_services *services;
    struct kc_user *user;
    struct kc_uids trusted_publishers; /* a copy for other threads, which a reload leaves alone */
    struct kc_charge charge;
    unsigned pending; /* work items */
};

/* Sets the caller's `rpc`. */
void kc_rpc_init(struct kc_rpc *rpc, const struct kc_rpc_type *type, struct kc_caller *caller);

/* Appends the KEY fields to an array of digests, and charges `bytes_each` for them. */
int kc_rpc_take_keys(struct kc_rpc *rpc, struct kc_span fields, size_t bytes_each,
                     struct kc_buffer *keys);

/* As kc_selection_parse(), and charges for it. Even after an error, `out` is to be freed. */
int kc_rpc_take_selection(struct kc_rpc *rpc, struct kc_span fields, struct kc_selection *out);

/* Starts a job on the store's thread, behind the writes and uses so far. */
void kc_rpc_ask_store(struct kc_rpc *rpc, struct kc_store_job *job,
                      void (*run)(struct kc_store_job *, struct kc_db *),
                      void (*done)(struct kc_store_job *));

/* Ends a work item. False if the RPC is over, and then perhaps freed. */
bool kc_rpc_resume(struct kc_rpc *rpc);

/* Both end the RPC. The first takes the report over. */
void kc_rpc_report(struct kc_rpc *rpc, json_t *report);
void kc_rpc_fail(struct kc_rpc *rpc, int rc);

/* For a type that has receive(). */
int kc_rpc_receive(struct kc_rpc *rpc, enum kc_message_type type, struct kc_span body);

/* For a caller that lets go of it. Takes NULL. */
void kc_rpc_disown(struct kc_rpc *rpc);
