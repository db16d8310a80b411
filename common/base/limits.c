#include "common/base/limits.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/base/cleanup.h"

#define IDLE_NICE 20 /* SCHED_IDLE yields even to nice 19 */
#define IOPRIO_WHO_PROCESS 1
#define STACK_BYTES (8 << 20)

/* Above `enough`, a limit makes no difference to a daemon. */
static const struct {
    int resource;
    rlim_t enough;
} limits[] = {
    {RLIMIT_AS, RLIM_INFINITY},    {RLIMIT_DATA, RLIM_INFINITY}, {RLIMIT_CPU, RLIM_INFINITY},
    {RLIMIT_FSIZE, RLIM_INFINITY}, {RLIMIT_NPROC, 4096},         {RLIMIT_NOFILE, 4096},
    {RLIMIT_STACK, STACK_BYTES},
};

static bool read_nice(int *out, pid_t pid)
{
    errno = 0;
    int nice = getpriority(PRIO_PROCESS, (id_t)pid);
    *out = sched_getscheduler(pid) == SCHED_IDLE ? IDLE_NICE : KC_MAX(nice, 0);
    return errno == 0;
}

struct kc_limits_order kc_limits_compare(pid_t pid)
{
    struct kc_limits_order order = {0};
    int our_nice, their_nice;
    if (pid <= 0 || !read_nice(&our_nice, 0) || !read_nice(&their_nice, pid))
        return order;
    order = (struct kc_limits_order){their_nice > our_nice, their_nice < our_nice};

    for (size_t i = 0; i < KC_COUNT(limits); i++) {
        struct rlimit ours, theirs;
        if (getrlimit(limits[i].resource, &ours) < 0 ||
            prlimit(pid, limits[i].resource, NULL, &theirs) < 0)
            continue;
        rlim_t our_most = KC_MIN(ours.rlim_max, limits[i].enough);
        rlim_t their_most = KC_MIN(theirs.rlim_max, limits[i].enough);
        order.is_tighter |= their_most < our_most;
        order.is_looser |= their_most > our_most;
    }
    return order;
}

/* The soft limit is also the size of each thread's stack, so the greatest is not the best. */
static void use_usual_stack(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_max > STACK_BYTES)
        setrlimit(RLIMIT_STACK, &(struct rlimit){STACK_BYTES, limit.rlim_max});

    pthread_attr_t threads;
    pthread_attr_init(&threads);
    pthread_attr_setstacksize(&threads, STACK_BYTES);
    pthread_setattr_default_np(&threads);
    pthread_attr_destroy(&threads);
}

void kc_limits_lift(void)
{
    for (size_t i = 0; i < KC_COUNT(limits); i++) {
        struct rlimit limit;
        if (getrlimit(limits[i].resource, &limit) < 0)
            continue;
        rlim_t wanted = KC_MAX(limit.rlim_max, limits[i].enough);
        if (setrlimit(limits[i].resource, &(struct rlimit){wanted, wanted}) < 0)
            setrlimit(limits[i].resource, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    }
    use_usual_stack();

    cpu_set_t all;
    memset(&all, 0xff, sizeof(all));
    sched_setaffinity(0, sizeof(all), &all);
    if (getpriority(PRIO_PROCESS, 0) > 0)
        setpriority(PRIO_PROCESS, 0, 0);
    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, 0);
}
