#include "client/cli/warm/python_worker.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "client/cli/base/cli.h"
#include "client/cli/base/python.h"
#include "common/base/error.h"

#define MAX_ERRORS_BYTES ((size_t)64 << 20)

void kc_python_worker_free(struct kc_python_worker *worker)
{
    if (!worker)
        return;
    if (worker->link) {
        shutdown(fileno(worker->link), SHUT_RDWR); /* another thread's fork() may hold a copy */
        fclose(worker->link);
    }
    if (worker->pid > 0)
        waitpid(worker->pid, NULL, 0);
    kc_closep(&worker->errors);
    free(worker);
}

int kc_python_worker_new(struct kc_python_worker **out, const char *python, const char *module,
                         bool ends_with_thread)
{
    KC_CLEANUP(kc_python_worker_freep) struct kc_python_worker *worker = malloc(sizeof(*worker));
    if (!worker)
        return kc_fail_memory();
    *worker = (struct kc_python_worker){.errors = memfd_create("kerncache", MFD_CLOEXEC)};
    int pair[2];
    if (worker->errors < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return kc_fail(KC_EIO, "cannot make the streams of a process: %m");
    KC_CLEANUP(kc_closep) int theirs = pair[1];
    if (!(worker->link = fdopen(pair[0], "r"))) {
        close(pair[0]);
        return kc_fail_memory();
    }

    if ((worker->pid = fork()) < 0)
        return kc_fail(KC_ELIMIT, "cannot start a process: %m");
    if (worker->pid == 0) {
        if (ends_with_thread)
            prctl(PR_SET_PDEATHSIG, SIGINT);
        dup2(theirs, STDIN_FILENO);
        dup2(theirs, STDOUT_FILENO);
        dup2(worker->errors, STDERR_FILENO);
        kc_cli_exec_python(python, module, (char *[]){NULL});
        dprintf(STDERR_FILENO, "%s", kc_error_message());
        _exit(KC_EXIT_SERVICE);
    }
    *out = KC_TAKE(worker);
    return 0;
}

/* A worker that has ended shows in its answer. */
static void send_all(int fd, struct kc_span rest)
{
    for (ssize_t sent; rest.size > 0 && (sent = send(fd, rest.data, rest.size, MSG_NOSIGNAL)) > 0;)
        rest = kc_span_skip(rest, (size_t)sent);
}

static int fail_with_errors(const struct kc_python_worker *worker)
{
    KC_BUFFER(errors);
    lseek(worker->errors, 0, SEEK_SET);
    kc_buffer_read(&errors, worker->errors, MAX_ERRORS_BYTES);
    return kc_fail(KC_ECRASH, "%s", errors.size ? errors.data : "Python ended without an answer");
}

int kc_python_worker_ask(struct kc_python_worker *worker, const json_t *question,
                         struct kc_task *task)
{
    KC_CLEANUP(kc_freep) char *text = json_dumps(question, JSON_COMPACT);
    if (!text)
        return kc_fail_memory();
    send_all(fileno(worker->link), kc_span_text(text));
    send_all(fileno(worker->link), kc_span_text("\n"));

    /* What comes before the answer was printed as Python started, as by a sitecustomize. */
    KC_CLEANUP(kc_freep) char *line = NULL;
    for (size_t room = 0; getline(&line, &room, worker->link) > 0;) {
        json_auto_t *answer = json_loads(line, 0, NULL);
        const char *value, *outcome;
        if (json_unpack(answer, "{ss ss}", "key", &value, "outcome", &outcome) == 0) {
            snprintf(task->key, sizeof(task->key), "%s", value);
            task->was_built = task->was_built || strcmp(outcome, "compiled") == 0;
            task->was_fetched |= strcmp(outcome, "fetched") == 0;
            return 0;
        }
        if (json_unpack(answer, "{ss}", "missing", &value) == 0)
            return kc_fail(KC_ENOENT, "%s", value);
        if (json_unpack(answer, "{ss}", "failure", &value) == 0)
            return kc_fail(KC_EBUILD, "%s", value);
    }
    return fail_with_errors(worker);
}
