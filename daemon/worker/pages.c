#include "daemon/worker/pages.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>

#include "common/base/buffer.h"

/* As far as glibc would raise its thresholds by itself. */
#define MOST_MMAP_THRESHOLD (32 << 20)

#define MOST_MAPS_BYTES ((size_t)1 << 20)
#define MOST_MAPPING_BYTES ((size_t)64 << 20) /* a larger one is room set aside, and untouched */

void kc_pages_keep_freed(void)
{
    mallopt(M_MMAP_THRESHOLD, MOST_MMAP_THRESHOLD);
    mallopt(M_TRIM_THRESHOLD, 2 * MOST_MMAP_THRESHOLD);
}

void kc_pages_unshare(void)
{
    KC_BUFFER(maps);
    KC_CLEANUP(kc_closep) int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || kc_buffer_read(&maps, fd, MOST_MAPS_BYTES) < 0)
        return;
    for (char *rest = maps.data, *line; (line = strsep(&rest, "\n"));) {
        void *start, *end;
        char access[5];
        if (sscanf(line, "%p-%p %4s", &start, &end, access) != 3 || strcmp(access, "rw-p") != 0)
            continue;
        size_t size = (size_t)((char *)end - (char *)start);
        if (size <= MOST_MAPPING_BYTES)
            kc_populate(start, size);
    }
}
