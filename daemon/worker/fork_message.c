#include "daemon/worker/fork_message.h"

#include <sys/socket.h>

#include "common/base/descriptors.h"
#include "common/wire/wire.h"

bool kc_fork_message_receive(struct kc_fork_message *out, int fd)
{
    int fds[] = {-1, -1};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fds))];
    struct msghdr message = {.msg_iov = &(struct iovec){out->frame, sizeof(out->frame)},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    ssize_t size = recvmsg(fd, &message, 0);
    if (size < (ssize_t)sizeof(struct kc_frame_header) || !CMSG_FIRSTHDR(&message))
        return false;
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    memcpy(fds, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
    out->size = (size_t)size;
    out->socket_fd = fds[0];
    out->pch_fd = fds[1];
    return true;
}

bool kc_fork_message_pass_on(const struct kc_fork_message *message, int fd)
{
    struct iovec frame = {(void *)message->frame, message->size};
    return kc_send_fds(fd, &frame, 1, message->socket_fd, message->pch_fd);
}

struct kc_span kc_fork_message_fields(const struct kc_fork_message *message)
{
    return kc_span_skip(KC_SPAN(message->frame, message->size), sizeof(struct kc_frame_header));
}
