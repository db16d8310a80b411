/*
 * For LD_PRELOAD: makes one allocation fail. The file KC_COUNTDOWN holds a 64-bit number, which
 * each allocation lowers by one. The allocation that takes it to zero fails, and its stack goes
 * to standard error, for addr2line. With KC_MAIN_THREAD_ONLY, other threads do not count.
 */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <glob.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* ASan's allocator where the program has it, else glibc's. dlsym() would itself allocate. */
#define REAL(name) (asan_##name ? asan_##name : glibc_##name)
#define DECLARE_REAL(name)                                                                         \
    extern __typeof__(name) glibc_##name __asm__("__libc_" #name);                                 \
    extern __typeof__(name) asan_##name __asm__("__interceptor_" #name) __attribute__((weak))
DECLARE_REAL(malloc);
DECLARE_REAL(calloc);
DECLARE_REAL(realloc);

static _Atomic int64_t *countdown;
static bool main_thread_only;
static _Thread_local bool in_glob __attribute__((tls_model("initial-exec")));
static void *frames[16];

__attribute__((constructor)) static void map_countdown(void)
{
    const char *path = getenv("KC_COUNTDOWN");
    int fd = path ? open(path, O_RDWR) : -1;
    if (fd < 0)
        return;
    main_thread_only = getenv("KC_MAIN_THREAD_ONLY");
    backtrace(frames, 1); /* its first call loads a library */
    countdown = mmap(NULL, sizeof(*countdown), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    unsetenv("KC_COUNTDOWN"); /* the program's children do not count */
}

static bool fails(void)
{
    if (!countdown || in_glob || (main_thread_only && syscall(SYS_gettid) != getpid()) ||
        atomic_fetch_sub(countdown, 1) != 1)
        return false;
    backtrace_symbols_fd(frames, backtrace(frames, sizeof(frames) / sizeof(*frames)),
                         STDERR_FILENO);
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size)
{
    return fails() ? NULL : REAL(malloc)(size);
}

void *calloc(size_t count, size_t size)
{
    return fails() ? NULL : REAL(calloc)(count, size);
}

void *realloc(void *old, size_t size)
{
    return size > 0 && fails() ? NULL : REAL(realloc)(old, size);
}

/* It counts as one allocation, because glibc 2.36 frees a block twice if some of its own fail. */
int glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found)
{
    if (fails())
        return GLOB_NOSPACE;
    in_glob = true;
    int code = ((__typeof__(glob) *)dlsym(RTLD_NEXT, "glob"))(pattern, flags, on_error, found);
    in_glob = false;
    return code;
}
