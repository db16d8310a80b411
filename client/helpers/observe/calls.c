#include "client/helpers/observe/calls.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "client/helpers/observe/report.h"
#include "common/base/cleanup.h"
#include "common/base/span.h"

#if defined(__x86_64__)
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#define ARGUMENTS(registers)                                                                       \
    {                                                                                              \
        (registers).rdi, (registers).rsi, (registers).rdx                                          \
    }
#elif defined(__aarch64__)
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#define ARGUMENTS(registers)                                                                       \
    {                                                                                              \
        (registers).regs[0], (registers).regs[1], (registers).regs[2]                              \
    }
#else
#error "CUDA runs on x86-64 and AArch64 alone"
#endif

/* These are alike on all architectures, and older headers lack them. */
#define NUMBER_IO_URING_SETUP 425
#define NUMBER_OPENAT2 437
#define NUMBER_FACCESSAT2 439
#define FIRST_X32_NUMBER 0x40000000

#define SMALLEST_PAGE 4096

enum effect {
    READS,
    OPENS,     /* flags follow the path */
    OPENS_HOW, /* a pointer to them does */
    CREATES,
    RESOLVES,
    EXECUTES,
    CONNECTS,
    ESCAPES, /* from then on, its paths are not ours */
};

static const struct call {
    unsigned number;
    enum effect effect;
    bool at; /* a folder's descriptor comes before the path */
} calls[] = {
#ifdef SYS_open
    {SYS_readlink, RESOLVES, false},
    {SYS_open, OPENS, false},
    {SYS_creat, CREATES, false},
    {SYS_stat, READS, false},
    {SYS_lstat, READS, false},
    {SYS_access, READS, false},
#endif
    {SYS_openat, OPENS, true},
    {SYS_newfstatat, READS, true},
    {SYS_statx, READS, true},
    {SYS_faccessat, READS, true},
    {NUMBER_FACCESSAT2, READS, true},
    {NUMBER_OPENAT2, OPENS_HOW, true},
    {SYS_readlinkat, RESOLVES, true},
    {SYS_chdir, EXECUTES, false}, /* likewise, the kernel resolves the links on its way */
    {SYS_linkat, READS, true},
    {SYS_execve, EXECUTES, false},
    {SYS_execveat, EXECUTES, true},
    {SYS_connect, CONNECTS, false},
    {SYS_chroot, ESCAPES, false},
    {SYS_pivot_root, ESCAPES, false},
    {SYS_mount, ESCAPES, false},
    {SYS_setns, ESCAPES, false},
    {SYS_open_by_handle_at, ESCAPES, false},
};

#define FOREIGN_CALL KC_COUNT(calls)
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define IF(test, value) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, 1)
#define UNLESS(test, value) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 1, 0)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

int kc_calls_trap(void)
{
    static const struct sock_filter start[] = {
        LOAD(arch),
        UNLESS(BPF_JEQ, NATIVE_ARCH),
        RETURN(SECCOMP_RET_TRACE | FOREIGN_CALL),
        LOAD(nr),
        IF(BPF_JGE, FIRST_X32_NUMBER),
        RETURN(SECCOMP_RET_TRACE | FOREIGN_CALL),
        /* A ring opens files without a call; programs fall back when there is none. */
        IF(BPF_JEQ, NUMBER_IO_URING_SETUP),
        RETURN(SECCOMP_RET_ERRNO | ENOSYS),
    };
    struct sock_filter filter[KC_COUNT(start) + 2 * KC_COUNT(calls) + 1];
    memcpy(filter, start, sizeof(start));
    struct sock_filter *next = filter + KC_COUNT(start);
    for (unsigned i = 0; i < KC_COUNT(calls); i++) {
        *next++ = (struct sock_filter)IF(BPF_JEQ, calls[i].number);
        *next++ = (struct sock_filter)RETURN(SECCOMP_RET_TRACE | i);
    }
    *next = (struct sock_filter)RETURN(SECCOMP_RET_ALLOW);

    struct sock_fprog program = {KC_COUNT(filter), filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -1;
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

/* A thread that has been killed meanwhile, or a bad pointer, reads nothing either. */
static bool go_blind(void)
{
    if (errno != ESRCH && errno != EFAULT)
        kc_report_send(KC_OBSERVE_UNCACHEABLE, "the arguments of a system call could not be read");
    return false;
}

static bool read_memory(pid_t thread, uint64_t address, void *out, size_t size)
{
    struct iovec local = {out, size};
    struct iovec remote = {(void *)address, size}; // NOLINT(performance-no-int-to-ptr)
    return process_vm_readv(thread, &local, 1, &remote, 1, 0) == (ssize_t)size || go_blind();
}

/* In small steps, none of which crosses into a page that may not be there. */
static bool read_text(pid_t thread, uint64_t address, char out[PATH_MAX])
{
    for (size_t size = 0, step; size < PATH_MAX; size += step) {
        step = KC_MIN(SMALLEST_PAGE - (address + size) % SMALLEST_PAGE, PATH_MAX - size);
        step = KC_MIN(step, 256);
        if (!read_memory(thread, address + size, out + size, step))
            return false;
        if (memchr(out + size, '\0', step))
            return true;
    }
    return false; /* and the kernel will refuse it */
}

/* An empty path names the descriptor itself, which was reported when it was opened. */
static bool read_path(pid_t thread, int folder, uint64_t address, char out[2 * PATH_MAX])
{
    char text[PATH_MAX];
    if (!read_text(thread, address, text) || !text[0])
        return false;
    const char *path = kc_text_after(text, "/proc/self/cwd/");
    if (path)
        folder = AT_FDCWD;
    else
        path = text;

    ssize_t size = 0;
    if (path[0] != '/') {
        char link[64];
        if (folder == AT_FDCWD)
            snprintf(link, sizeof(link), "/proc/%d/cwd", thread);
        else
            snprintf(link, sizeof(link), "/proc/%d/fd/%d", thread, folder);
        size = readlink(link, out, PATH_MAX - 1);
        if (size <= 0 || out[0] != '/') {
            kc_report_send(KC_OBSERVE_UNCACHEABLE,
                           "the folder of a relative path could not be found");
            return false;
        }
        out[size++] = '/';
    }
    memcpy(out + size, path, strlen(path) + 1);
    return true;
}

static void report_open(const char *path, uint64_t flags)
{
    if (flags & O_TRUNC || (flags & O_CREAT && flags & O_EXCL))
        kc_report_output(path);
    else if ((flags & O_ACCMODE) != O_WRONLY)
        kc_report_input(path);
}

/* Local sockets are how libc looks users up. */
static void report_connect(pid_t thread, uint64_t address)
{
    sa_family_t family;
    if (read_memory(thread, address, &family, sizeof(family)) && family != AF_UNIX)
        kc_report_send(KC_OBSERVE_UNCACHEABLE, "it used the network");
}

static void report_path(pid_t thread, const struct call *call, const uint64_t arguments[3])
{
    char path[2 * PATH_MAX + 1];
    if (!read_path(thread, call->at ? (int)arguments[0] : AT_FDCWD, arguments[call->at], path))
        return;

    uint64_t flags = arguments[call->at + 1];
    if (call->effect == OPENS_HOW && !read_memory(thread, flags, &flags, sizeof(flags)))
        return;
    if (call->effect == EXECUTES)
        kc_report_links_along(path);

    if (call->effect == OPENS || call->effect == OPENS_HOW)
        report_open(path, flags);
    else if (call->effect == CREATES)
        kc_report_output(path);
    else if (call->effect == RESOLVES)
        kc_report_link(path);
    else
        kc_report_input(path);
}

void kc_calls_report(pid_t thread)
{
    unsigned long index;
    struct user_regs_struct registers;
    struct iovec view = {&registers, sizeof(registers)};
    if (ptrace(PTRACE_GETEVENTMSG, thread, NULL, &index) < 0 ||
        ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &view) < 0) {
        go_blind();
        return;
    }

    const uint64_t arguments[] = ARGUMENTS(registers);
    if (index >= FOREIGN_CALL)
        kc_report_send(KC_OBSERVE_UNCACHEABLE, "it ran a 32-bit program");
    else if (calls[index].effect == ESCAPES)
        kc_report_send(KC_OBSERVE_UNCACHEABLE, "it changed its view of the file system");
    else if (calls[index].effect == CONNECTS)
        report_connect(thread, arguments[1]);
    else
        report_path(thread, &calls[index], arguments);
}

void kc_calls_report_exec(pid_t thread)
{
    char name[64];
    snprintf(name, sizeof(name), "/proc/%d/maps", thread);
    FILE *maps = fopen(name, "re");
    if (!maps) {
        go_blind();
        return;
    }

    char line[2 * PATH_MAX];
    while (fgets(line, sizeof(line), maps)) {
        line[strcspn(line, "\n")] = '\0';
        const char *path = strchr(line, '/');
        if (path)
            kc_report_input(path);
    }
    fclose(maps);
}
