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

/* The peer's pid. It is 0 for another user's process, and for one in another pid namespace. */
static pid_t own_users_pid(int socket_fd)
{
    struct ucred peer;
    return getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
                   peer.uid == geteuid()
               ? peer.pid
               : 0;
}

bool kc_peer_was_started_by_client(int socket_fd)
{
    static const char expected[] = "kerncached\0--detach\0--dir";
    pid_t pid = own_users_pid(socket_fd);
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
    uint64_t level = kc_get_number(answer->body, KC_TAG_LEVEL);
    pid_t pid = own_users_pid(link->fd);
    return answer->type == KC_MSG_REPORT && level <= KC_FEATURE_LEVEL && pid > 0 &&
           (level < KC_FEATURE_LEVEL || is_more_limited(pid)) &&
           kc_peer_was_started_by_client(link->fd);
}
