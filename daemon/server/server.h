/* The running daemon: its parts, its clock, and its end. */
#pragma once

#include "daemon/lookup/lookup.h"
#include "daemon/server/launch.h"

struct kc_server {
    uv_loop_t *loop;
    struct kc_launch *launch;
    struct kc_config config;
    struct kc_users users;
    uid_t unmapped_uid;
    struct kc_memo memo;
    struct kc_db db;
    struct kc_store *store;
    struct kc_catalog catalog;
    struct kc_registry registry;
    struct kc_builds builds;

    uv_poll_t listener;
    struct kc_list connections;
    struct kc_list busy; /* the connections that may be within an exchange */
    size_t connection_count;

    uv_timer_t clock;
    uv_signal_t signals[3];
    bool ticking_fast;
    uint64_t started_ms, active_ms, chores_ms, swept_ms;
    uint64_t draining_ms; /* since when, or 0 */
};

/* Serves until it is told to stop or has been idle for long enough. */
int kc_server_run(struct kc_launch *launch, const struct kc_config *config);

/* Takes no more work, and stops once what it has is done. */
void kc_server_drain(struct kc_server *server, const char *reason);

/* Notes that something is under way, which the clock has to follow closely. */
void kc_server_stir(struct kc_server *server);
