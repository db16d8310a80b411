/* The clients' connections. Each carries one exchange at a time: a lookup or an RPC. */
#pragma once

#include "daemon/lookup/services.h"

struct kc_connections {
    struct kc_services *services;
    void (*active)(struct kc_connections *connections); /* an exchange has begun or moved on */
    void (*stop)(struct kc_connections *connections);   /* an administrator has asked for it */

    uid_t unmapped_uid;
    struct kc_list all;
    struct kc_list busy; /* those that may be within an exchange */
    uint64_t swept_ms;
    bool draining; /* new lookups are left to the next daemon */
};

/* The caller then sets `active` and `stop`. */
void kc_connections_init(struct kc_connections *connections, struct kc_services *services);
void kc_connections_deinit(struct kc_connections *connections);

/* Takes `fd` over. */
void kc_connections_add(struct kc_connections *connections, int fd);

/* Keeps exchanges going, and closes the connections of clients that have gone silent in one. */
void kc_connections_tick(struct kc_connections *connections);

/* Closes the connections not worth waiting for: with `all`, those within an exchange too. */
void kc_connections_drain(struct kc_connections *connections, bool all);
