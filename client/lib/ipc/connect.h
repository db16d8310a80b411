/* Finding the daemon, and starting a private one where there is none. */
#pragma once

#include <stdbool.h>

#include "client/lib/base/deadline.h"
#include "client/lib/ipc/pool.h"

enum kc_connect_mode {
    KC_CONNECT_RUNNING, /* only a daemon that runs now; KC_ENOENT if there is none */
    KC_CONNECT_ANY,
    KC_CONNECT_AGAIN, /* one was there a moment ago, so it is worth a longer wait */
};

/* What ends the waits for a daemon. */
struct kc_patience {
    struct kc_deadline *deadline;
    bool waits_out_suspension; /* for as long as it would wait for a daemon that is just silent */
    bool gave_up;              /* an output: a KC_ETIMEOUT is the daemon's, not the caller's */
};

/* Connects a new socket, and checks who is at its other end. */
int kc_connect(struct kc_pooled *connection, enum kc_connect_mode mode,
               struct kc_patience *patience);

/*
 * Starts a private daemon in place of the worse one that runs, and waits until it serves. If that
 * fails the other stays, so the only errors are those that end a wait.
 */
int kc_connect_replace_daemon(const char *socket, struct kc_patience *patience);
