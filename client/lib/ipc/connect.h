/* Finding the daemon, and starting a private one where there is none. */
#pragma once

#include "client/lib/base/deadline.h"

enum kc_connect_mode {
    KC_CONNECT_RUNNING, /* only a daemon that runs now; KC_ENOENT if there is none */
    KC_CONNECT_ANY,
    KC_CONNECT_AGAIN, /* one was there a moment ago, so it is worth a longer wait */
};

/* Connects a new socket, and checks who is at its other end. */
int kc_connect(int fd, enum kc_connect_mode mode, struct kc_deadline *deadline);
