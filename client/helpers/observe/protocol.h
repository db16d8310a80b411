/*
 * Between the library and `kerncache-observe FOLDER SCRATCH COMMAND...`, whose standard input is a
 * packet socket. The two ship together, so this is no lasting format. A packet is one of these
 * letters, then a text.
 */
#pragma once

#include <limits.h>

#define KC_OBSERVE_PROGRAM "kerncache-observe"
#define KC_OBSERVE_PACKET_BYTES (2 * PATH_MAX + 2)

enum kc_observe_packet {
    KC_OBSERVE_PATH = 'P',  /* the command is held until any packet comes back */
    KC_OBSERVE_BLIND = 'B', /* why the paths are not all that the command depends on */
    KC_OBSERVE_LOG = 'L',   /* the next piece of what it printed */
    KC_OBSERVE_ENDED = 'E', /* its wait status, in decimal */
};
