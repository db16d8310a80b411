#include "client/helpers/observe/packets.h"

#include <stdio.h>
#include <sys/socket.h>

#include "common/base/cleanup.h"
#include "common/base/map.h"

static bool has_library = true;

void kc_packet_print_reason_instead(void)
{
    has_library = false;
}

void kc_packet_send(enum kc_observe_packet kind, const char *text)
{
    if (!has_library && kind == KC_OBSERVE_UNCACHEABLE) {
        dprintf(STDOUT_FILENO, "%s\n", text);
        _exit(EXIT_FAILURE);
    }
    if (!has_library)
        return;

    char packet[KC_OBSERVE_PACKET_BYTES];
    int size = snprintf(packet, sizeof(packet), "%c%s", kind, text);
    if (size >= (int)sizeof(packet))
        size = snprintf(packet, sizeof(packet), "%ca path is too long", KC_OBSERVE_UNCACHEABLE);

    /* Without the library nobody wants the result, and this signal ends the command too. */
    if (send(STDIN_FILENO, packet, size, MSG_NOSIGNAL) < 0 ||
        (packet[0] == KC_OBSERVE_SYNC && recv(STDIN_FILENO, packet, 1, 0) <= 0))
        raise(SIGTERM);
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
