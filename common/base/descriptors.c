#include "common/base/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "common/base/linux.h"

/* Without opendir(), which allocates. */
static bool close_listed(void)
{
    int listing = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (listing < 0)
        return false;
    _Alignas(struct dirent64) char entries[4096];
    long size;
    while ((size = syscall(SYS_getdents64, listing, entries, sizeof(entries))) > 0) {
        for (long at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            int fd = atoi(entry->d_name);
            if (fd > STDERR_FILENO && fd != listing)
                close(fd);
            at += entry->d_reclen;
        }
    }
    close(listing);
    return size == 0;
}

/* Kernels before 5.9 lack the call. Trying each number comes last: the limit may be a billion. */
void kc_close_inherited(void)
{
    if (syscall(__NR_close_range, STDERR_FILENO + 1, ~0U, 0) < 0 && !close_listed())
        for (long fd = sysconf(_SC_OPEN_MAX); fd > STDERR_FILENO; fd--)
            close((int)fd);
}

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
