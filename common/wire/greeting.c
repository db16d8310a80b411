#include "common/wire/greeting.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>

#include "common/base/limits.h"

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

/* It must be looser in no respect, or two jobs could replace each other's daemon for ever. */
static bool is_more_limited(pid_t pid)
{
    struct kc_limits_order order = kc_limits_compare(pid);
    return order.is_tighter && !order.is_looser;
}

bool kc_greeting_is_replaceable(const struct kc_link *link, const struct kc_message *answer)
{
    struct ucred peer;
    uint64_t level = kc_get_number(answer->body, KC_TAG_LEVEL);
    return answer->type == KC_MSG_REPORT && level <= KC_FEATURE_LEVEL &&
           getsockopt(link->fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
           peer.uid == geteuid() && (level < KC_FEATURE_LEVEL || is_more_limited(peer.pid)) &&
           was_started_by_client(peer.pid);
}
