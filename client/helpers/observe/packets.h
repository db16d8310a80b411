/* The observer's side of protocol.h. */
#pragma once

#include "client/helpers/observe/protocol.h"

void kc_packet_send(enum kc_observe_packet kind, const char *text);

/* Leaves out a packet that this has sent before. */
void kc_packet_send_once(enum kc_observe_packet kind, const char *text);

/* For a run without the library: a reason not to cache is printed, and ends it with status 1. */
void kc_packet_print_reason_instead(void);
