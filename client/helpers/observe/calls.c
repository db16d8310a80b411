#include "client/helpers/observe/calls.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "client/helpers/observe/address_space.h"
#include "client/helpers/observe/inherited.h"
#include "client/helpers/observe/listings.h"
#include "client/helpers/observe/packets.h"
#include "client/helpers/observe/paths.h"
#include "client/helpers/observe/programs.h"
#include "client/helpers/observe/report.h"
#include "client/helpers/observe/signals.h"
#include "common/base/cleanup.h"
#include "common/base/linux.h"

#if defined(__x86_64__)
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#else
#error "CUDA runs on x86-64 and AArch64 alone"
#endif

/* These are alike on all architectures, and older headers lack them. */
#define NUMBER_PIDFD_SEND_SIGNAL 424
#define NUMBER_IO_URING_SETUP 425
#define NUMBER_OPENAT2 437
#define NUMBER_FACCESSAT2 439
#define NUMBER_FCHMODAT2 452
#define FIRST_X32_NUMBER 0x40000000

#define SMALLEST_PAGE 4096

enum effect {
    STATS,
    OPENS,     /* flags follow the path */
    OPENS_HOW, /* a pointer to them does */
    TRUNCATES,
    EDITS,
    CREATES,
    REMOVES,
    RESOLVES,
    ENTERS,
    EXECUTES,
    LINKS, /* these three have a second path, given as the first is */
    RENAMES,
    RENAMES_HOW, /* flags follow it */
    LISTS,
    READS_DESCRIPTOR,
    CONNECTS,
    ESCAPES, /* from then on, its paths are not ours */
    LISTENS, /* under ptrace: a filter with a listener would take the calls from us */
    STARTS,  /* with notifications, like the rest. Any libc makes this call in a new program */
    HANDLES_SIGNAL,
    SENDS_SIGNAL,
    SETS_ALARM,
    SETS_INTERVAL,
    CREATES_TIMER,
};

static const struct call {
    unsigned number;
    enum effect effect;
    bool at;        /* a folder's descriptor comes before the path */
    unsigned first; /* how many arguments come before those that matter */
} calls[] = {
#ifdef SYS_open
    {SYS_readlink, RESOLVES, false, 0},
    {SYS_open, OPENS, false, 0},
    {SYS_creat, TRUNCATES, false, 0},
    {SYS_stat, STATS, false, 0},
    {SYS_lstat, STATS, false, 0},
    {SYS_access, STATS, false, 0},
    {SYS_chmod, EDITS, false, 0},
    {SYS_utime, EDITS, false, 0},
    {SYS_utimes, EDITS, false, 0},
    {SYS_symlink, CREATES, false, 1},
    {SYS_unlink, REMOVES, false, 0},
    {SYS_link, LINKS, false, 0},
    {SYS_rename, RENAMES, false, 0},
    {SYS_getdents, LISTS, false, 0},
    {SYS_alarm, SETS_ALARM, false, 0},
#endif
    {SYS_openat, OPENS, true, 0},
    {SYS_newfstatat, STATS, true, 0},
    {SYS_statx, STATS, true, 0},
    {SYS_faccessat, STATS, true, 0},
    {NUMBER_FACCESSAT2, STATS, true, 0},
    {NUMBER_OPENAT2, OPENS_HOW, true, 0},
    {SYS_readlinkat, RESOLVES, true, 0},
    {SYS_truncate, EDITS, false, 0},
    {SYS_fchmodat, EDITS, true, 0},
    {NUMBER_FCHMODAT2, EDITS, true, 0},
    {SYS_utimensat, EDITS, true, 0},
    {SYS_symlinkat, CREATES, true, 1},
    {SYS_unlinkat, REMOVES, true, 0},
    {SYS_linkat, LINKS, true, 0},
    {SYS_renameat, RENAMES, true, 0},
    {SYS_renameat2, RENAMES_HOW, true, 0},
    {SYS_chdir, ENTERS, false, 0},
    {SYS_execve, EXECUTES, false, 0},
    {SYS_execveat, EXECUTES, true, 0},
    {SYS_getdents64, LISTS, false, 0},
    {SYS_connect, CONNECTS, false, 1},
    {SYS_chroot, ESCAPES, false, 0},
    {SYS_pivot_root, ESCAPES, false, 0},
    {SYS_mount, ESCAPES, false, 0},
    {SYS_setns, ESCAPES, false, 0},
    {SYS_open_by_handle_at, ESCAPES, false, 0},
    {SYS_read, READS_DESCRIPTOR, false, 0},
    {SYS_readv, READS_DESCRIPTOR, false, 0},
    {SYS_pread64, READS_DESCRIPTOR, false, 0},
    {SYS_preadv, READS_DESCRIPTOR, false, 0},
    {SYS_preadv2, READS_DESCRIPTOR, false, 0},
    {SYS_recvfrom, READS_DESCRIPTOR, false, 0},
    {SYS_recvmsg, READS_DESCRIPTOR, false, 0},
    {SYS_splice, READS_DESCRIPTOR, false, 0},
    {SYS_tee, READS_DESCRIPTOR, false, 0},
    {SYS_copy_file_range, READS_DESCRIPTOR, false, 0},
    {SYS_sendfile, READS_DESCRIPTOR, false, 1},
    {SYS_mmap, READS_DESCRIPTOR, false, 4},
    {SYS_seccomp, LISTENS, false, 1},
    {SYS_set_tid_address, STARTS, false, 0},
    {SYS_rt_sigaction, HANDLES_SIGNAL, false, 0},
    {SYS_kill, SENDS_SIGNAL, false, 1},
    {SYS_tkill, SENDS_SIGNAL, false, 1},
    {SYS_tgkill, SENDS_SIGNAL, false, 2},
    {SYS_rt_sigqueueinfo, SENDS_SIGNAL, false, 1},
    {SYS_rt_tgsigqueueinfo, SENDS_SIGNAL, false, 2},
    {NUMBER_PIDFD_SEND_SIGNAL, SENDS_SIGNAL, false, 1},
    {SYS_setitimer, SETS_INTERVAL, false, 0},
    {SYS_timer_create, CREATES_TIMER, false, 1},
};

static bool has_seen_open;

#define FOREIGN_CALL KC_COUNT(calls)
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define IF(test, value) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, 1)
#define UNLESS(test, value) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 1, 0)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

static bool is_trapped(enum effect effect, bool traps_reads, bool notifies)
{
    if (effect == READS_DESCRIPTOR)
        return traps_reads;
    return effect < LISTENS || (effect > LISTENS) == notifies;
}

int kc_calls_trap(bool traps_reads, bool notifies)
{
    unsigned action = notifies ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_TRACE;
    const struct sock_filter start[] = {
        LOAD(arch),
        UNLESS(BPF_JEQ, NATIVE_ARCH),
        RETURN(action | FOREIGN_CALL),
        LOAD(nr),
        IF(BPF_JGE, FIRST_X32_NUMBER),
        RETURN(action | FOREIGN_CALL),
        /* A ring opens files without a call; programs fall back when there is none. */
        IF(BPF_JEQ, NUMBER_IO_URING_SETUP),
        RETURN(SECCOMP_RET_ERRNO | ENOSYS),
    };
    struct sock_filter filter[KC_COUNT(start) + 2 * KC_COUNT(calls) + 1];
    memcpy(filter, start, sizeof(start));
    struct sock_filter *next = filter + KC_COUNT(start);
    for (unsigned i = 0; i < KC_COUNT(calls); i++) {
        if (!is_trapped(calls[i].effect, traps_reads, notifies))
            continue;
        *next++ = (struct sock_filter)IF(BPF_JEQ, calls[i].number);
        *next++ = (struct sock_filter)RETURN(action | i);
    }
    *next++ = (struct sock_filter)RETURN(SECCOMP_RET_ALLOW);

    struct sock_fprog program = {(unsigned short)(next - filter), filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -1;
    return notifies ? (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                   SECCOMP_FILTER_FLAG_NEW_LISTENER, &program)
                    : prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

/* In small steps, none of which crosses into a page that may not be there. */
static bool read_text(pid_t thread, uint64_t address, char out[PATH_MAX])
{
    for (size_t size = 0, step; size < PATH_MAX; size += step) {
        step = KC_MIN(SMALLEST_PAGE - (address + size) % SMALLEST_PAGE, PATH_MAX - size);
        step = KC_MIN(step, 256);
        if (!kc_address_space_read(thread, address + size, out + size, step))
            return false;
        if (memchr(out + size, '\0', step))
            return true;
    }
    return false; /* and the kernel will refuse it */
}

/* An empty path names the descriptor itself, which was reported when it was opened. */
static bool read_path(pid_t thread, bool at, const uint64_t *arguments, char out[2 * PATH_MAX])
{
    int folder = at ? (int)arguments[0] : AT_FDCWD;
    char path[PATH_MAX];
    if (!read_text(thread, arguments[at], path) || !path[0])
        return false;

    ssize_t size = 0;
    if (path[0] != '/') {
        char link[64];
        if (folder == AT_FDCWD)
            snprintf(link, sizeof(link), "/proc/%d/cwd", thread);
        else
            snprintf(link, sizeof(link), "/proc/%d/fd/%d", thread, folder);
        size = readlink(link, out, PATH_MAX - 1);
        if (size <= 0 || out[0] != '/') {
            kc_packet_send_once(KC_OBSERVE_UNCACHEABLE,
                                "the folder of a relative path could not be found");
            return false;
        }
        out[size++] = '/';
    }
    memcpy(out + size, path, strlen(path) + 1);
    return true;
}

/* Local sockets are how libc looks users up. */
static void report_connect(pid_t thread, uint64_t address)
{
    sa_family_t family;
    if (kc_address_space_read(thread, address, &family, sizeof(family)) && family != AF_UNIX)
        kc_packet_send_once(KC_OBSERVE_UNCACHEABLE, "it used the network");
}

static void report_descriptor(pid_t thread, const struct call *call, int fd)
{
    char link[64];
    snprintf(link, sizeof(link), "/proc/%d/fd/%d", thread, fd);
    if (call->effect == LISTS)
        kc_listings_report(link);
    else if (fd >= 0)
        kc_inherited_check(link);
}

static void report_two_paths(pid_t thread, const struct call *call, const uint64_t *arguments)
{
    char from[2 * PATH_MAX], to[2 * PATH_MAX];
    bool has_from = read_path(thread, call->at, arguments, from);
    if (!read_path(thread, call->at, arguments + call->at + 1, to))
        return;
    if (call->effect == LINKS) {
        if (has_from)
            kc_report_read(from);
        kc_report_create(to);
    } else if (has_from) {
        kc_report_rename(from, to, call->effect == RENAMES_HOW ? arguments[4] : 0);
    }
}

static void report_path(pid_t thread, const struct call *call, const uint64_t *arguments)
{
    char path[2 * PATH_MAX + 1];
    if (!read_path(thread, call->at, arguments, path))
        return;

    kc_listings_see_call(path, call->effect == STATS);
    uint64_t flags = arguments[call->at + 1];
    switch (call->effect) {
    case OPENS:
    case OPENS_HOW:
        has_seen_open = true;
        if (call->effect == OPENS || kc_address_space_read(thread, flags, &flags, sizeof(flags)))
            kc_report_open(path, flags);
        break;
    case TRUNCATES:
        kc_report_open(path, O_WRONLY | O_CREAT | O_TRUNC);
        break;
    case ENTERS:
        kc_report_open(path, O_DIRECTORY);
        break;
    case EDITS:
        kc_report_edit(path);
        break;
    case CREATES:
        kc_report_create(path);
        break;
    case REMOVES:
        kc_report_remove(path);
        break;
    case RESOLVES:
        kc_report_link(path);
        break;
    case EXECUTES:
        kc_programs_report_attempt(path);
        break;
    default:
        kc_report_stat(path);
    }
}

static void report_signal(pid_t thread, enum effect effect, const uint64_t *arguments)
{
    static const int of_interval[] = {SIGALRM, SIGVTALRM, SIGPROF};
    struct sigevent event = {.sigev_signo = SIGALRM};
    if (effect == HANDLES_SIGNAL)
        kc_signals_see_handler(thread, (int)arguments[0], arguments[1]);
    else if (effect == SENDS_SIGNAL)
        kc_signals_see_sender((int)arguments[0]);
    else if (effect == SETS_ALARM && arguments[0])
        kc_signals_see_sender(SIGALRM);
    else if (effect == SETS_INTERVAL && (unsigned)arguments[0] < KC_COUNT(of_interval))
        kc_signals_see_sender(of_interval[(unsigned)arguments[0]]);
    else if (effect == CREATES_TIMER &&
             (!arguments[0] || kc_address_space_read(thread, arguments[0], &event, sizeof(event))))
        kc_signals_see_sender(event.sigev_signo);
}

void kc_calls_report(pid_t thread, size_t index, const uint64_t *arguments)
{
    if (index >= FOREIGN_CALL) {
        kc_packet_send_once(KC_OBSERVE_UNCACHEABLE, "it ran a 32-bit program");
        return;
    }
    const struct call *call = &calls[index];
    arguments += call->first;
    if (call->effect == ESCAPES)
        kc_packet_send_once(KC_OBSERVE_UNCACHEABLE, "it changed its view of the file system");
    else if (call->effect == LISTENS && arguments[0] & SECCOMP_FILTER_FLAG_NEW_LISTENER)
        kc_packet_send_once(KC_OBSERVE_UNCACHEABLE, "it intercepts its own file calls");
    else if (call->effect >= LISTENS)
        report_signal(thread, call->effect, arguments);
    else if (call->effect == CONNECTS)
        report_connect(thread, arguments[0]);
    else if (call->effect == READS_DESCRIPTOR || call->effect == LISTS)
        report_descriptor(thread, call, (int)arguments[0]);
    else if (call->effect == LINKS || call->effect == RENAMES || call->effect == RENAMES_HOW)
        report_two_paths(thread, call, arguments);
    else
        report_path(thread, call, arguments);
}

void kc_calls_report_notified(pid_t thread, const struct seccomp_data *data)
{
    size_t index = data->arch == NATIVE_ARCH ? 0 : FOREIGN_CALL;
    while (index < FOREIGN_CALL && calls[index].number != (unsigned)data->nr)
        index++;
    uint64_t arguments[KC_COUNT(data->args)];
    memcpy(arguments, data->args, sizeof(arguments));

    kc_programs_check_start(thread);
    kc_calls_report(thread, index, arguments);
    if (index < FOREIGN_CALL && calls[index].effect == EXECUTES)
        kc_programs_expect_start(thread);
}

/* An outer filter's listener goes before a tracer, and there can be only one. */
void kc_calls_finish(void)
{
    if (!has_seen_open)
        kc_packet_send(KC_OBSERVE_UNCACHEABLE, "another program intercepts its file calls");
}
