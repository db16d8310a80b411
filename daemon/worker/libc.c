#include "daemon/worker/libc.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "common/wire/worker_exit.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): glibc's own names for its allocator */
extern void *__libc_malloc(size_t size);
extern void *__libc_calloc(size_t count, size_t size);
extern void *__libc_realloc(void *memory, size_t size);
/* NOLINTEND(bugprone-reserved-identifier) */

/* NVRTC would report a failed allocation as an error in the source, so it never sees one. */
static void *or_exit(void *memory, size_t size)
{
    if (!memory && size > 0)
        _exit(KC_WORKER_OUT_OF_MEMORY);
    return memory;
}

KC_INTERPOSED void *malloc(size_t size)
{
    return or_exit(__libc_malloc(size), size);
}

KC_INTERPOSED void *calloc(size_t count, size_t size)
{
    return or_exit(__libc_calloc(count, size), count && size);
}

KC_INTERPOSED void *realloc(void *memory, size_t size)
{
    return or_exit(__libc_realloc(memory, size), size);
}

/* Behind __DATE__ and __TIME__. */
KC_INTERPOSED time_t time(time_t *out)
{
    if (out)
        *out = 0;
    return 0;
}

/* Behind the names of symbols with internal linkage. */
KC_INTERPOSED pid_t getpid(void)
{
    return 1;
}
