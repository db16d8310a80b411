#include "client/helpers/observe/address_space.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/uio.h>

#include "client/helpers/observe/packets.h"
#include "common/base/cleanup.h"

/* These return 0 or an errno. */

static int copy_by_file(pid_t thread, uint64_t address, struct iovec local, bool writes)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/mem", thread);
    KC_CLEANUP(kc_closep) int fd = open(path, (writes ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT && kill(thread, 0) < 0 ? ESRCH : errno;
    ssize_t size = (writes ? pwritev : preadv)(fd, &local, 1, (off_t)address);
    if (size < 0 && errno != EIO)
        return errno;
    return size == (ssize_t)local.iov_len ? 0 : EFAULT;
}

static int copy(pid_t thread, uint64_t address, struct iovec local, bool writes)
{
    struct iovec remote = {(void *)address, local.iov_len}; // NOLINT(performance-no-int-to-ptr)
    ssize_t size =
        (writes ? process_vm_writev : process_vm_readv)(thread, &local, 1, &remote, 1, 0);
    if (size >= 0)
        return size == (ssize_t)local.iov_len ? 0 : EFAULT;
    /* A container's filter refuses these calls along with ptrace. */
    return errno == ESRCH || errno == EFAULT ? errno : copy_by_file(thread, address, local, writes);
}

/* A thread that has been killed meanwhile, or a bad pointer, gets nothing from the kernel either.
 */
static bool check(int error)
{
    if (error && error != ESRCH && error != EFAULT)
        kc_packet_send_once(KC_OBSERVE_UNCACHEABLE,
                            "the arguments of a system call could not be read");
    return !error;
}

bool kc_address_space_read(pid_t thread, uint64_t address, void *out, size_t size)
{
    return check(copy(thread, address, (struct iovec){out, size}, false));
}

bool kc_address_space_write(pid_t thread, uint64_t address, void *bytes, size_t size)
{
    return check(copy(thread, address, (struct iovec){bytes, size}, true));
}

bool kc_address_space_permits(pid_t child, bool writes)
{
    static char byte;
    return copy(child, (uintptr_t)&byte, (struct iovec){&byte, 1}, writes) == 0;
}
