#include "common/base/descriptors.h"

#include <string.h>
#include <sys/socket.h>

bool kc_send_fds(int socket_fd, struct iovec *pieces, size_t count, int fd, int second_fd)
{
    int fds[] = {fd, second_fd};
    size_t size = second_fd < 0 ? sizeof(fd) : sizeof(fds);
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fds))] = {0};
    struct msghdr message = {.msg_iov = pieces,
                             .msg_iovlen = count,
                             .msg_control = control,
                             .msg_controllen = CMSG_SPACE(size)};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), fds, size);
    return sendmsg(socket_fd, &message, MSG_NOSIGNAL) >= 0;
}

bool kc_receive_fds(int socket_fd, void *bytes, size_t size, int *fds, size_t count)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(2 * sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, size},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    if (recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC) != (ssize_t)size)
        return false;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    if (!rights || rights->cmsg_len != CMSG_LEN(count * sizeof(int)))
        return false;
    memcpy(fds, CMSG_DATA(rights), count * sizeof(int));
    return true;
}
