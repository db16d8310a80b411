/*
 * Runs a command, for which the kernel refuses what Linux 4.18 lacks and gives an old version.
 * It refuses statx too: a filter cannot take the mount's id out, but glibc's stand-in has none.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FIRST_NEWER_CALL 335 /* on x86-64. Other architectures have none from there to 424 */

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define REFUSE(error) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))
#define REFUSE_FROM(call, argument, first, error)                                                  \
    LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (call), 0, 3), LOAD(args[argument]),             \
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, (first), 0, 1), REFUSE(error)

int main(int argc, char **argv)
{
    struct sock_filter rules[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, FIRST_NEWER_CALL, 0, 1),
        REFUSE(ENOSYS),
        REFUSE_FROM(SYS_statx, 0, 0, ENOSYS),
        REFUSE_FROM(SYS_madvise, 2, 20, EINVAL),     /* MADV_COLD */
        REFUSE_FROM(SYS_seccomp, 0, 3, EINVAL),      /* SECCOMP_GET_NOTIF_SIZES */
        REFUSE_FROM(SYS_seccomp, 1, 8, EINVAL),      /* SECCOMP_FILTER_FLAG_NEW_LISTENER */
        REFUSE_FROM(SYS_ptrace, 0, 0x420e, EIO),     /* PTRACE_GET_SYSCALL_INFO */
        REFUSE_FROM(SYS_prctl, 0, 54, EINVAL),       /* PR_PAC_RESET_KEYS */
        REFUSE_FROM(SYS_memfd_create, 1, 8, EINVAL), /* MFD_NOEXEC_SEAL */
        REFUSE_FROM(SYS_waitid, 0, 3, EINVAL),       /* P_PIDFD */
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof(rules) / sizeof(*rules), rules};
    if (argc > 1 && personality(UNAME26) >= 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0)
        execvp(argv[1], argv + 1);
    perror("old_kernel");
    return 1;
}
