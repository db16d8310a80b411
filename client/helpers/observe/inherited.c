#include "client/helpers/observe/inherited.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "client/helpers/observe/packets.h"
#include "common/base/buffer.h"

struct inherited {
    dev_t device;
    ino_t inode;
    bool is_input;
};

static struct kc_buffer files; /* of struct inherited */

static struct {
    long fds[2];
    char *fifo;
} jobserver = {.fds = {-1, -1}};

/* The option is --jobserver-auth, or --jobserver-fds before make 4.2, and the last one counts. */
static void find_jobserver(void)
{
    const char *flags = getenv("MAKEFLAGS"), *value = NULL;
    if (!flags)
        flags = getenv("CARGO_MAKEFLAGS");
    for (; flags && (flags = strstr(flags, "--jobserver-")); flags++) {
        const char *end = flags + strcspn(flags, "= ");
        if (*end == '=' && !kc_text_after(flags, "--jobserver-style"))
            value = end + 1;
    }
    const char *fifo = value ? kc_text_after(value, "fifo:") : NULL;
    if (fifo) {
        jobserver.fifo = strndup(fifo, strcspn(fifo, " "));
    } else if (value) {
        char *end;
        jobserver.fds[0] = strtol(value, &end, 10);
        jobserver.fds[1] = *end == ',' ? strtol(end + 1, NULL, 10) : -1;
    }
}

static bool is_jobserver(int fd, const struct stat *status)
{
    struct stat fifo;
    if (jobserver.fifo && stat(jobserver.fifo, &fifo) == 0)
        return fifo.st_dev == status->st_dev && fifo.st_ino == status->st_ino;
    return S_ISFIFO(status->st_mode) && (fd == jobserver.fds[0] || fd == jobserver.fds[1]);
}

static void add(int fd, bool is_input)
{
    struct stat status, null;
    if (fstat(fd, &status) < 0 || is_jobserver(fd, &status) ||
        (S_ISCHR(status.st_mode) && stat("/dev/null", &null) == 0 &&
         status.st_rdev == null.st_rdev))
        return;
    struct inherited file = {status.st_dev, status.st_ino, is_input};
    kc_buffer_append(&files, KC_SPAN_OF(file));
}

bool kc_inherited_init(int input_fd)
{
    find_jobserver();
    add(input_fd, true);
    DIR *fds = opendir("/proc/self/fd");
    for (const struct dirent *entry; fds && (entry = readdir(fds));) {
        int fd = atoi(entry->d_name);
        if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            add(fd, false);
    }
    if (fds)
        closedir(fds);
    if (!fds || files.failed)
        kc_packet_send(KC_OBSERVE_UNCACHEABLE, "its descriptors could not be listed");
    return files.size > 0;
}

void kc_inherited_check(const char *link)
{
    struct stat status;
    if (files.size == 0 || stat(link, &status) < 0)
        return;
    const struct inherited *file = (const void *)files.data;
    for (size_t i = 0; i < files.size / sizeof(*file); i++)
        if (file[i].device == status.st_dev && file[i].inode == status.st_ino)
            kc_packet_send_once(KC_OBSERVE_UNCACHEABLE, file[i].is_input
                                                            ? "it read its standard input"
                                                            : "it used an inherited descriptor");
}

bool kc_inherited_is_jobserver(const char *path)
{
    return jobserver.fifo && strcmp(path, jobserver.fifo) == 0;
}
