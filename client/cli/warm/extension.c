#include "client/cli/warm/extension.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "client/cli/base/cli.h"
#include "client/cli/base/python.h"
#include "common/base/error.h"

#define MAX_OUTPUT_BYTES ((size_t)64 << 20)

enum {
    QUESTION,
    ANSWER,
    ERRORS,
    STREAM_COUNT
}; /* its standard streams */

struct streams {
    int fds[STREAM_COUNT];
};

static void streams_deinit(struct streams *streams)
{
    for (size_t i = 0; i < STREAM_COUNT; i++)
        kc_closep(&streams->fds[i]);
}

static int run_python(const struct streams *streams, const json_t *question)
{
    const int *fds = streams->fds;
    if (fds[QUESTION] < 0 || fds[ANSWER] < 0 || fds[ERRORS] < 0 ||
        json_dumpfd(question, fds[QUESTION], 0) < 0 || lseek(fds[QUESTION], 0, SEEK_SET) < 0)
        return kc_fail(KC_EIO, "cannot make a file in memory: %m");
    pid_t pid = fork();
    if (pid < 0)
        return kc_fail(KC_ELIMIT, "cannot start a process: %m");
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGINT);
        for (int i = 0; i < STREAM_COUNT; i++)
            dup2(fds[i], i);
        kc_cli_exec_python("kerncache._torch.warm", (char *[]){NULL});
        dprintf(STDERR_FILENO, "%s", kc_error_message());
        _exit(KC_EXIT_SERVICE);
    }
    waitpid(pid, NULL, 0);
    return 0;
}

static struct kc_buffer read_stream(int fd)
{
    struct kc_buffer text = {0};
    lseek(fd, 0, SEEK_SET);
    kc_buffer_read(&text, fd, MAX_OUTPUT_BYTES);
    return text;
}

int kc_task_warm_extension(struct kc_task *task, const struct kc_warming *warming)
{
    KC_CLEANUP(streams_deinit) struct streams streams;
    for (size_t i = 0; i < STREAM_COUNT; i++)
        streams.fds[i] = memfd_create("kerncache", MFD_CLOEXEC);
    json_auto_t *question = json_pack("{sO sb si}", "extension", task->entry, "check",
                                      warming->check != NULL, "jobs", warming->jobs_per_extension);
    int rc = question ? run_python(&streams, question) : kc_fail_memory();
    if (rc < 0)
        return rc;

    KC_CLEANUP(kc_buffer_deinit) struct kc_buffer text = read_stream(streams.fds[ANSWER]);
    KC_CLEANUP(kc_buffer_deinit) struct kc_buffer errors = read_stream(streams.fds[ERRORS]);
    json_auto_t *answer = json_loads(kc_buffer_text(&text), 0, NULL);
    const char *value;
    int was_built;
    if (json_unpack(answer, "{ss sb}", "key", &value, "built", &was_built) == 0) {
        snprintf(task->key, sizeof(task->key), "%s", value);
        task->was_built = task->was_built || was_built;
        return 0;
    }
    if (json_unpack(answer, "{ss}", "missing", &value) == 0)
        return kc_fail(KC_ENOENT, "%s", value);
    if (json_unpack(answer, "{ss}", "failure", &value) == 0)
        return kc_fail(KC_EBUILD, "%s", value);
    return kc_fail(KC_ECRASH, "%s", errors.size ? errors.data : "Python ended without an answer");
}
