#include "client/helpers/observe/programs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "client/helpers/observe/packets.h"
#include "client/helpers/observe/paths.h"
#include "client/helpers/observe/report.h"
#include "common/fs/paths.h"

/* As the kernel has them. */
#define MAX_INTERPRETERS 5
#define SCRIPT_LINE_BYTES 256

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
