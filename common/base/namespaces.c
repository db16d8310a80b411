#include "common/base/namespaces.h"

#include <fcntl.h>

#include "common/base/buffer.h"

uid_t kc_unmapped_uid(void)
{
    KC_BUFFER(overflow);
    KC_BUFFER(map);
    KC_CLEANUP(kc_closep)
    int overflow_fd = open("/proc/sys/kernel/overflowuid", O_RDONLY | O_CLOEXEC);
    KC_CLEANUP(kc_closep) int map_fd = open("/proc/self/uid_map", O_RDONLY | O_CLOEXEC);
    if (kc_buffer_read(&overflow, overflow_fd, 32) < 0 || kc_buffer_read(&map, map_fd, 1 << 16) < 0)
        return KC_NO_UID;

    /* Each line is the first uid inside, the first outside, and how many. */
    unsigned long uid = strtoul(kc_buffer_text(&overflow), NULL, 10);
    for (char *line = map.data; line && *(line += strspn(line, " \n"));) {
        unsigned long first = strtoul(line, &line, 10);
        line += strspn(line, " ");
        line += strcspn(line, " ");
        if (uid - first < strtoul(line, &line, 10) && uid >= first)
            return KC_NO_UID;
        line = strchr(line, '\n');
    }
    return (uid_t)uid;
}
