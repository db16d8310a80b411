#include "daemon/worker/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "common/base/error.h"

/* Nothing here takes a path, makes a descriptor or names another process. */
static const int allowed_calls[] = {
    SCMP_SYS(recvfrom),
    SCMP_SYS(sendmsg),
    SCMP_SYS(read),
    SCMP_SYS(write),
    SCMP_SYS(lseek),
    SCMP_SYS(close),
    SCMP_SYS(brk),
    SCMP_SYS(mmap),
    SCMP_SYS(munmap),
    SCMP_SYS(mremap),
    SCMP_SYS(mprotect),
    SCMP_SYS(madvise),
    SCMP_SYS(futex),
    SCMP_SYS(sched_yield),
    SCMP_SYS(gettid),
    SCMP_SYS(getrusage),
    SCMP_SYS(getrandom),
    SCMP_SYS(clock_gettime),
    SCMP_SYS(gettimeofday),
    SCMP_SYS(rt_sigaction),
    SCMP_SYS(rt_sigreturn),
    SCMP_SYS(rt_sigprocmask),
    SCMP_SYS(set_robust_list),
    SCMP_SYS(rseq),
    SCMP_SYS(restart_syscall),
    SCMP_SYS(exit),
    SCMP_SYS(exit_group),
};

static int add_rules(scmp_filter_ctx rules)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < KC_COUNT(allowed_calls); i++)
        rc = seccomp_rule_add(rules, SCMP_ACT_ALLOW, allowed_calls[i], 0);

    /* Threads, for --split-compile, and questions about this process itself. */
    if (rc == 0)
        rc = seccomp_rule_add(rules, SCMP_ACT_ALLOW, SCMP_SYS(clone), 1,
                              SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD));
    if (rc == 0)
        rc = seccomp_rule_add(rules, SCMP_ACT_ALLOW, SCMP_SYS(sched_getaffinity), 1,
                              SCMP_A0(SCMP_CMP_EQ, 0));
    if (rc == 0)
        rc = seccomp_rule_add(rules, SCMP_ACT_ALLOW, SCMP_SYS(prlimit64), 2,
                              SCMP_A0(SCMP_CMP_EQ, 0), SCMP_A2(SCMP_CMP_EQ, 0));
    if (rc == 0) /* for fdopen() */
        rc = seccomp_rule_add(rules, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1,
                              SCMP_A1(SCMP_CMP_EQ, F_GETFL));
    return rc;
}

int kc_sandbox_prepare(struct kc_buffer *filter)
{
    /* ENOSYS, because glibc then falls back, as from clone3 to clone. */
    scmp_filter_ctx rules = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    KC_CLEANUP(kc_closep) int fd = memfd_create("filter", MFD_CLOEXEC);
    int rc = rules && fd >= 0 ? add_rules(rules) : -errno;
    if (rc == 0)
        rc = seccomp_export_bpf(rules, fd);
    seccomp_release(rules);
    if (rc < 0)
        return kc_fail(KC_EIO, "cannot prepare the worker's sandbox: %s", strerror(-rc));
    lseek(fd, 0, SEEK_SET);
    return kc_buffer_read(filter, fd, BPF_MAXINSNS * sizeof(struct sock_filter));
}

static uint64_t mapped_bytes(void)
{
    KC_BUFFER(pages);
    KC_CLEANUP(kc_closep) int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || kc_buffer_read(&pages, fd, BUFSIZ) < 0)
        return 0;
    return strtoull(kc_buffer_text(&pages), NULL, 10) * (uint64_t)getpagesize();
}

static int lower_limit(int resource, rlim_t value)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return -1;
    limit.rlim_cur = limit.rlim_max = KC_MIN(value, limit.rlim_max);
    return setrlimit(resource, &limit);
}

/* NVRTC would do this itself, for deeply nested code. The limit on memory still holds. */
static void free_stack(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_STACK, &limit) == 0)
        setrlimit(RLIMIT_STACK, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* Where memory runs out, the kernel should pick a worker rather than the daemon or a job. */
static void volunteer_for_oom_killer(void)
{
    KC_CLEANUP(kc_closep) int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        dprintf(fd, "1000");
}

int kc_sandbox_enter(struct kc_span filter, uint64_t memory_bytes)
{
    volunteer_for_oom_killer();
    free_stack();
    struct sock_fprog program = {(unsigned short)(filter.size / sizeof(struct sock_filter)),
                                 (struct sock_filter *)filter.data};
    if (lower_limit(RLIMIT_AS, mapped_bytes() + memory_bytes) < 0 ||
        lower_limit(RLIMIT_CORE, 0) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
        return kc_fail(KC_EIO, "cannot confine the compiler: %m");
    return 0;
}
