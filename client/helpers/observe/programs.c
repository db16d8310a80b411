#include "client/helpers/observe/programs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "client/helpers/observe/packets.h"
#include "client/helpers/observe/paths.h"
#include "client/helpers/observe/report.h"
#include "common/fs/paths.h"
#include "common/fs/text_file.h"

/* As the kernel has them. */
#define MAX_INTERPRETERS 5
#define SCRIPT_LINE_BYTES 256

/* An execve() whose outcome has not been seen yet. */
struct attempt {
    pid_t thread, process; /* a thread that succeeds goes on under its process's id */
    dev_t device;          /* of the program that it ran until then */
    ino_t inode;
};

static struct kc_buffer attempts;

/* Sets `out` to the program that a script's first line names. False for any other file. */
static bool find_interpreter(struct kc_buffer *out, const char *script)
{
    char line[SCRIPT_LINE_BYTES + 1] = {0};
    KC_CLEANUP(kc_closep) int fd = open(script, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, line, SCRIPT_LINE_BYTES) < 0 || !kc_text_after(line, "#!"))
        return false;
    const char *name = line + 2 + strspn(line + 2, " \t");
    kc_buffer_truncate(out, 0);
    kc_buffer_printf(out, "%s%.*s", *name == '/' ? "" : "/proc/self/cwd/",
                     (int)strcspn(name, " \t\n"), name);
    return true;
}

void kc_programs_report_attempt(const char *path)
{
    KC_BUFFER(real);
    KC_BUFFER(interpreter);
    for (int depth = 0; depth <= MAX_INTERPRETERS; depth++) {
        kc_report_links_along(path);
        kc_report_read(path);
        kc_paths_resolve(&real, path, NULL, true);
        struct stat status;
        if (stat(real.data, &status) < 0 || !S_ISREG(status.st_mode) || access(real.data, X_OK) < 0)
            return;
        kc_packet_send_once(KC_OBSERVE_EXECUTED, real.data);
        if (!find_interpreter(&interpreter, real.data))
            return;
        if (interpreter.failed)
            _exit(EXIT_FAILURE);
        path = interpreter.data;
    }
}

void kc_programs_report_start(pid_t thread)
{
    KC_BUFFER(program); /* for one that was executed by its descriptor */
    kc_paths_resolve(&program, "/proc/self/exe", NULL, true);
    if (!kc_path_within(program.data, "/proc"))
        kc_packet_send_once(KC_OBSERVE_EXECUTED, program.data);

    char line[2 * PATH_MAX];
    snprintf(line, sizeof(line), "/proc/%d/maps", thread);
    FILE *maps = fopen(line, "re");
    if (!maps) {
        if (errno != ESRCH)
            kc_packet_send_once(KC_OBSERVE_UNCACHEABLE, "a program's loader could not be found");
        return;
    }
    while (fgets(line, sizeof(line), maps)) {
        line[strcspn(line, "\n")] = '\0';
        const char *path = strchr(line, '/');
        if (path)
            kc_report_read(path);
    }
    fclose(maps);
}

static struct stat find_program(pid_t thread)
{
    char link[64];
    struct stat status;
    snprintf(link, sizeof(link), "/proc/%d/exe", thread);
    return stat(link, &status) == 0 ? status : (struct stat){0};
}

void kc_programs_expect_start(pid_t thread)
{
    char folder[32];
    KC_BUFFER(status);
    snprintf(folder, sizeof(folder), "/proc/%d", thread);
    uint64_t process = kc_text_file_number(kc_text_file_read(&status, folder, "status"), "Tgid:");
    struct stat program = find_program(thread);
    struct attempt attempt = {thread, (pid_t)process, program.st_dev, program.st_ino};
    kc_buffer_append(&attempts, KC_SPAN_OF(attempt));
    if (attempts.failed || status.failed)
        _exit(EXIT_FAILURE);
}

/* A program that has executed itself looks as if that had failed, and has been reported before. */
void kc_programs_check_start(pid_t thread)
{
    struct attempt *all = (struct attempt *)attempts.data;
    for (size_t count = attempts.size / sizeof(*all), i = count; i-- > 0;) {
        if (all[i].thread != thread && all[i].process != thread)
            continue;
        struct stat program = find_program(thread);
        if (program.st_dev != all[i].device || program.st_ino != all[i].inode)
            kc_programs_report_start(thread);
        else if (all[i].thread != thread)
            continue;
        all[i] = all[--count];
        kc_buffer_truncate(&attempts, count * sizeof(*all));
    }
}
