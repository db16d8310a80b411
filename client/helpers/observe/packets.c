#include "client/helpers/observe/packets.h"

#include <stdio.h>
#include <sys/socket.h>

#include "common/base/cleanup.h"
#include "common/base/map.h"

void kc_packet_send(enum kc_observe_packet kind, const char *text)
{
    char packet[KC_OBSERVE_PACKET_BYTES];
    int size = snprintf(packet, sizeof(packet), "%c%s", kind, text);
    if (size >= (int)sizeof(packet))
        size = snprintf(packet, sizeof(packet), "%ca path is too long", KC_OBSERVE_UNCACHEABLE);

    /* Without the library nobody wants the result, and exiting kills the command. */
    if (send(STDIN_FILENO, packet, size, MSG_NOSIGNAL) < 0 ||
        (packet[0] == KC_OBSERVE_SYNC && recv(STDIN_FILENO, packet, 1, 0) <= 0))
        _exit(EXIT_FAILURE);
}

void kc_packet_send_once(enum kc_observe_packet kind, const char *text)
{
    static struct kc_map sent;
    KC_CLEANUP(kc_freep) char *packet = NULL;
    if (asprintf(&packet, "%c%s", kind, text) < 0)
        _exit(EXIT_FAILURE);
    if (kc_map_get(&sent, kc_span_text(packet)))
        return;
    if (kc_map_put(&sent, kc_span_text(packet), packet) < 0)
        _exit(EXIT_FAILURE);
    packet = NULL;
    kc_packet_send(kind, text);
}
