#include "common/wire/greeting.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>

int kc_greeting_send(struct kc_link *link)
{
    KC_BUFFER(fields);
    kc_put_number(&fields, KC_TAG_LEVEL, KC_FEATURE_LEVEL);
    return kc_link_send_fields(link, KC_MSG_PS, &fields);
}

/* A process in another pid namespace has the pid 0, and so is left alone. */
static bool was_started_by_client(pid_t pid)
{
    static const char expected[] = "kerncached\0--detach\0--dir";
    char path[32], arguments[sizeof(expected)];
    snprintf(path, sizeof(path), "/proc/%d/cmdline", pid);
    KC_CLEANUP(kc_closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, arguments, sizeof(arguments)) == sizeof(arguments) &&
           memcmp(arguments, expected, sizeof(expected)) == 0;
}

bool kc_greeting_is_replaceable(const struct kc_link *link, const struct kc_message *answer)
{
    struct ucred peer;
    return answer->type == KC_MSG_REPORT &&
           kc_get_number(answer->body, KC_TAG_LEVEL) < KC_FEATURE_LEVEL &&
           getsockopt(link->fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
           peer.uid == geteuid() && was_started_by_client(peer.pid);
}
