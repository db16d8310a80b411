/* Finding the daemon, and starting a private one where there is none. */
#pragma once

#include <stdbool.h>

#include "client/lib/base/deadline.h"

enum kc_connect_mode {
    KC_CONNECT_RUNNING, /* only a daemon that runs now; KC_ENOENT if there is none */
    KC_CONNECT_ANY,
    KC_CONNECT_AGAIN, /* one was there a moment ago, so it is worth a longer wait */
};

/* Connects a new socket, and checks who is at its other end. */
int kc_connect(int fd, enum kc_connect_mode mode, struct kc_deadline *deadline, bool *is_private);

/*
 * Starts a private daemon in place of the older one that runs, and waits until it serves. If that
 * fails the older one stays, so the only errors are the deadline's.
 */
int kc_connect_replace_daemon(struct kc_deadline *deadline);
