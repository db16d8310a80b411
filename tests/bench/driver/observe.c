/* What a hit asks of the file system, seen by having the linker wrap the library's calls. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

#include "common/fs/stamp.h"
#include "common/wire/wire.h"
#include "tests/bench/driver/bench.h"

/* A long trace is stamped on several threads. */
static pthread_mutex_t paths_lock = PTHREAD_MUTEX_INITIALIZER;
static struct kc_buffer *seen_paths;
static _Atomic size_t file_calls;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(statx) __real_statx, __wrap_statx;
__typeof__(kc_stamp_put) __real_kc_stamp_put, __wrap_kc_stamp_put;
int __real_open(const char *path, int flags, mode_t mode);
__typeof__(__real_open) __wrap_open;

int __wrap_statx(int folder, const char *path, int flags, unsigned mask, struct statx *out)
{
    if (seen_paths)
        file_calls++;
    return __real_statx(folder, path, flags, mask, out);
}

int __wrap_open(const char *path, int flags, mode_t mode)
{
    if (seen_paths)
        file_calls++;
    return __real_open(path, flags, mode);
}

void __wrap_kc_stamp_put(struct kc_buffer *fields, const struct kc_stamp *stamp, const char *path)
{
    if (seen_paths) {
        pthread_mutex_lock(&paths_lock);
        kc_put_text(seen_paths, KC_TAG_PATH, path);
        pthread_mutex_unlock(&paths_lock);
    }
    __real_kc_stamp_put(fields, stamp, path);
}
/* NOLINTEND(bugprone-reserved-identifier) */

size_t observe_hit(const struct kc_request *request, struct kc_buffer *paths)
{
    seen_paths = paths;
    hit(request);
    seen_paths = NULL;
    return file_calls;
}
