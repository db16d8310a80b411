#include "client/lib/ipc/suspension.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "client/lib/base/deadline.h"
#include "client/lib/base/process.h"
#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/units.h"

/* Even an idle daemon wakes every second, and a busy one sends WAIT as often. */
#define STILL_MS (4 * KC_SECOND_MS)

/* One that drains (30 s by default) accepts nobody. */
#define SILENCE_MS (45 * KC_SECOND_MS)

/* Before a daemon is tried again, where its CPU time cannot tell that it is back. */
#define PAUSE_MS KC_MINUTE_MS

#define LINK_SUFFIX ".suspended" /* its target is "PID CPU_NS" */

struct finding {
    pid_t pid;
    uint64_t cpu_ns, until_ms;
};

/* The link cannot be made beside a system daemon's socket. */
static struct {
    struct kc_buffer socket;
    struct finding finding;
} latest;

static bool is_runnable(pid_t pid)
{
    char path[32], text[128] = "";
    snprintf(path, sizeof(path), "/proc/%d/stat", pid);
    KC_CLEANUP(kc_closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    const char *state = fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 ? strrchr(text, ')') : NULL;
    return state && kc_text_after(state, ") R");
}

/* 0 if it is not known. Process 1 is systemd, which holds the socket of an activated daemon. */
static uint64_t cpu_ns_of(pid_t pid)
{
    clockid_t clock;
    struct timespec used;
    if (pid <= 1 || clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
        return 0;
    return (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec;
}

static int report(const struct finding *finding)
{
    if (finding->until_ms)
        return kc_fail(KC_ETIMEOUT, "the daemon does not answer; is it suspended?");
    return kc_fail(KC_ETIMEOUT, "the daemon (process %d) is suspended or stuck", finding->pid);
}

/* In a folder that others may write to, what lies there may be theirs. */
static bool is_own_link(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISLNK(status.st_mode) && status.st_uid == geteuid();
}

static int remember(const char *socket, struct finding finding)
{
    kc_process_lock();
    kc_buffer_deinit(&latest.socket);
    kc_buffer_append(&latest.socket, kc_span_text(socket));
    latest.finding = finding;
    kc_process_unlock();

    KC_BUFFER(link);
    kc_buffer_printf(&link, "%s" LINK_SUFFIX, socket);
    char target[48];
    snprintf(target, sizeof(target), "%d %" PRIu64, finding.pid, finding.cpu_ns);
    if (!finding.until_ms && !link.failed) {
        if (is_own_link(link.data))
            unlink(link.data);
        (void)!symlink(target, link.data);
    }
    return report(&finding);
}

static bool still_holds(const struct finding *finding)
{
    if (finding->until_ms)
        return kc_now_ms() < finding->until_ms;
    return finding->cpu_ns && !is_runnable(finding->pid) &&
           cpu_ns_of(finding->pid) == finding->cpu_ns;
}

int kc_suspension_recall(const char *socket)
{
    kc_process_lock();
    struct finding finding =
        strcmp(kc_buffer_text(&latest.socket), socket) == 0 ? latest.finding : (struct finding){0};
    kc_process_unlock();
    if (still_holds(&finding))
        return report(&finding);

    KC_BUFFER(link);
    kc_buffer_printf(&link, "%s" LINK_SUFFIX, socket);
    char target[48] = "", *rest;
    if (link.failed || !is_own_link(link.data) ||
        readlink(link.data, target, sizeof(target) - 1) < 0)
        return 0;
    finding = (struct finding){.pid = (pid_t)strtol(target, &rest, 10)};
    finding.cpu_ns = strtoull(rest, NULL, 10);
    if (still_holds(&finding))
        return report(&finding);
    unlink(link.data);
    return 0;
}

int kc_suspension_tick(struct kc_suspension *suspension, const char *socket, pid_t pid,
                       bool is_patient)
{
    uint64_t now_ms = kc_now_ms(), cpu_ns = cpu_ns_of(pid);
    uint64_t step_ms = KC_MIN(now_ms - suspension->ticked_ms, (uint64_t)2 * KC_TICK_MS);
    bool has_run = cpu_ns != suspension->cpu_ns || (cpu_ns && is_runnable(pid));
    *suspension = (struct kc_suspension){now_ms, cpu_ns, suspension->silent_ms + step_ms,
                                         has_run ? 0 : suspension->still_ms + step_ms};

    bool is_still = suspension->still_ms > STILL_MS;
    if (suspension->silent_ms > SILENCE_MS || (is_still && !is_patient))
        return remember(socket,
                        (struct finding){pid, cpu_ns, is_still && cpu_ns ? 0 : now_ms + PAUSE_MS});
    return is_patient || has_run ? 0 : kc_suspension_recall(socket);
}

pid_t kc_suspension_find_daemon(const char *socket)
{
    KC_BUFFER(path);
    kc_buffer_printf(&path, "%s.lock", socket);
    struct stat status;
    FILE *locks = stat(kc_buffer_text(&path), &status) == 0 ? fopen("/proc/locks", "re") : NULL;
    if (!locks)
        return 0;

    /* As in "1: FLOCK ADVISORY WRITE 4242 fe:00:917 0 EOF". stat() may give another device. */
    char line[256], ending[48];
    snprintf(ending, sizeof(ending), ":%ju 0 EOF", (uintmax_t)status.st_ino);
    pid_t pid = 0;
    while (pid <= 0 && fgets(line, sizeof(line), locks)) {
        const char *mode = strstr(line, ": FLOCK") ? strstr(line, "WRITE") : NULL;
        if (mode && strstr(mode, ending))
            pid = (pid_t)strtol(mode + strlen("WRITE"), NULL, 10);
    }
    fclose(locks);
    return KC_MAX(pid, 0);
}
