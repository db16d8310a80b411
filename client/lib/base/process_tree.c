#include "client/lib/base/process_tree.h"

#include <dirent.h>
#include <stdio.h>

#include "common/fs/text_file.h"

#define LONGEST_NAME 15     /* the kernel cuts the rest off */
#define MOST_PROCESSES 4096 /* a process id can be used again during a walk */

static const char *read_status(struct kc_buffer *text, pid_t pid)
{
    char folder[32];
    snprintf(folder, sizeof(folder), "/proc/%d", pid);
    return kc_text_file_read(text, folder, "status");
}

/* Each thread has its own, and nvcc starts stages from several. */
static void add_children(struct kc_buffer *pids, pid_t pid)
{
    char folder[32], name[sizeof((struct dirent){0}.d_name) + sizeof("/children")];
    snprintf(folder, sizeof(folder), "/proc/%d/task", pid);
    DIR *threads = opendir(folder);
    if (!threads)
        return;
    KC_BUFFER(text);
    for (const struct dirent *thread; (thread = readdir(threads));) {
        if (thread->d_name[0] == '.')
            continue;
        snprintf(name, sizeof(name), "%s/children", thread->d_name);
        char *at = (char *)kc_text_file_read(&text, folder, name);
        for (pid_t child; (child = (pid_t)strtol(at, &at, 10)) > 0;)
            kc_buffer_append(pids, KC_SPAN_OF(child));
    }
    closedir(threads);
}

struct kc_process_tree kc_process_tree_measure(pid_t root)
{
    struct kc_process_tree tree = {0};
    KC_BUFFER(text);
    KC_BUFFER(pids);
    kc_buffer_append(&pids, KC_SPAN_OF(root));
    for (size_t i = 0; i < KC_MIN(pids.size / sizeof(pid_t), (size_t)MOST_PROCESSES); i++) {
        pid_t pid = ((const pid_t *)pids.data)[i];
        const char *status = read_status(&text, pid);
        tree.used_bytes += kc_text_file_number(status, "RssAnon:") << 10;
        tree.is_stopped |= *kc_text_file_value(status, "State:\t") == 'T';
        add_children(&pids, pid);
    }
    return tree;
}

bool kc_process_is_below(const char *program)
{
    char line[LONGEST_NAME + 2];
    snprintf(line, sizeof(line), "%.*s\n", LONGEST_NAME, program);
    KC_BUFFER(text);
    pid_t pid = getppid();
    for (int depth = 0; pid > 1 && depth < MOST_PROCESSES; depth++) {
        const char *status = read_status(&text, pid);
        if (kc_text_after(kc_text_file_value(status, "Name:\t"), line))
            return true;
        pid = (pid_t)kc_text_file_number(status, "PPid:");
    }
    return false;
}
