#pragma once

/*
 * What the headers of Linux 4.18 and glibc 2.28 lack. A program that is built with those still uses
 * these features where the kernel has them. The numbers are alike on x86-64 and AArch64.
 */

#include <linux/seccomp.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#ifndef __NR_close_range /* Linux 5.9 */
#define __NR_close_range 436
#endif

#ifndef STATX_MNT_ID /* 5.8 */
#define STATX_MNT_ID 0x1000U
#endif
#ifndef STATX_MNT_ID_UNIQUE /* 6.8 */
#define STATX_MNT_ID_UNIQUE 0x4000U
#endif

/* The field stx_mnt_id, or 0 if the kernel has not filled it in. */
static inline uint64_t kc_statx_mount(const struct statx *status)
{
    uint64_t id;
    memcpy(&id, (const char *)status + 0x90, sizeof(id));
    return status->stx_mask & (STATX_MNT_ID | STATX_MNT_ID_UNIQUE) ? id : 0;
}

#ifndef SECCOMP_RET_USER_NOTIF /* 5.0 */
#define SECCOMP_RET_USER_NOTIF 0x7fc00000U
#define SECCOMP_FILTER_FLAG_NEW_LISTENER (1UL << 3)
#define SECCOMP_IOCTL_NOTIF_RECV _IOWR('!', 0, struct seccomp_notif)
#define SECCOMP_IOCTL_NOTIF_SEND _IOWR('!', 1, struct seccomp_notif_resp)

struct seccomp_notif {
    __u64 id;
    __u32 pid, flags;
    struct seccomp_data data;
};

struct seccomp_notif_resp {
    __u64 id;
    __s64 val;
    __s32 error;
    __u32 flags;
};
#endif
#ifndef SECCOMP_USER_NOTIF_FLAG_CONTINUE /* 5.5 */
#define SECCOMP_USER_NOTIF_FLAG_CONTINUE 1UL
#endif
#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS /* 6.6 */
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS _IOW('!', 4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif
