/*
 * For LD_PRELOAD: the wall clock is off by PRETEND_CLOCK_S seconds. Unlike libfaketime, it leaves
 * a file that is touched the kernel's time, as it would get a file server's.
 */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int rc = (int)syscall(SYS_clock_gettime, clock, now);
    const char *offset = getenv("PRETEND_CLOCK_S");
    if (rc == 0 && offset && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
        now->tv_sec += strtol(offset, NULL, 10);
    return rc;
}

time_t time(time_t *out)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    if (out)
        *out = now.tv_sec;
    return now.tv_sec;
}
