#include "daemon/aws/credential_process.h"

#include <fcntl.h>
#include <jansson.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/spawn.h"
#include "daemon/aws/text.h"

#define TIMEOUT_MS KC_MINUTE_MS
#define POLL_MS 10
#define MAX_OUTPUT_BYTES (64 << 10)
#define NOT_FOUND_STATUS 127

/* Gives 0 or an errno value. */
static int spawn(pid_t *pid, const char *command, int output_fd)
{
    posix_spawnattr_t attributes;
    kc_spawn_attributes_init(&attributes);

    /* Its errors stay out of the log, since they may show a secret. */
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    int error = posix_spawn_file_actions_adddup2(&files, output_fd, STDOUT_FILENO);
    if (!error)
        error = posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    if (!error)
        error = posix_spawn_file_actions_adddup2(&files, STDIN_FILENO, STDERR_FILENO);
    if (!error)
        error = posix_spawn(pid, "/bin/sh", &files, &attributes,
                            (char *[]){"sh", "-c", (char *)command, NULL}, environ);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return error;
}

/* Until the program ends, and not its output, which an agent that it has started may hold. */
static int collect(struct kc_buffer *output, int fd, pid_t pid, int *status)
{
    uint64_t deadline_ms = kc_now_ms() + TIMEOUT_MS;
    struct pollfd waited = {fd, POLLIN, 0};
    while (kc_now_ms() < deadline_ms && output->size <= MAX_OUTPUT_BYTES) {
        bool ended = waitpid(pid, status, WNOHANG) != 0;
        char bytes[4096];
        while (output->size <= MAX_OUTPUT_BYTES && poll(&waited, 1, ended ? 0 : POLL_MS) > 0) {
            ssize_t size = read(fd, bytes, sizeof(bytes));
            if (size > 0)
                kc_buffer_append(output, KC_SPAN(bytes, (size_t)size));
            else
                waited.fd = -1;
            if (output->failed || kc_now_ms() >= deadline_ms)
                break;
        }
        if (ended)
            return kc_buffer_check(output);
    }
    kill(-pid, SIGKILL);
    waitpid(pid, status, 0);
    return kc_fail(KC_EIO, output->size > MAX_OUTPUT_BYTES ? "it printed more than 64 KiB"
                                                           : "it did not end within a minute");
}

static struct kc_span member(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return KC_SPAN(json_string_value(value), json_string_length(value));
}

int kc_credential_process_parse(struct kc_aws_credentials *out, struct kc_span output)
{
    json_auto_t *object = json_loadb(output.data, output.size, 0, NULL);
    if (json_number_value(json_object_get(object, "Version")) != 1)
        return kc_fail(KC_EIO, "it printed no JSON object with \"Version\": 1");
    struct kc_span expiration = member(object, "Expiration");
    uint64_t expires_ms = kc_iso_time_ms(expiration);
    if (expiration.size > 0 && expires_ms == 0)
        return kc_fail(KC_EIO, "its Expiration is not a time like 2030-01-31T12:00:00Z");
    int rc =
        kc_aws_credentials_set(out, member(object, "AccessKeyId"),
                               member(object, "SecretAccessKey"), member(object, "SessionToken"));
    out->expires_ms = expires_ms;
    return rc;
}

int kc_credential_process_run(struct kc_aws_credentials *out, const char *command)
{
    int fds[2];
    if (pipe2(fds, O_CLOEXEC) < 0)
        return kc_fail(KC_EIO, "cannot make a pipe: %m");
    KC_CLEANUP(kc_closep) int fd = fds[0];
    pid_t pid;
    int error = spawn(&pid, command, fds[1]), status = 0;
    close(fds[1]);
    if (error)
        return kc_fail(KC_EIO, "cannot start /bin/sh: %s", strerror(error));

    KC_BUFFER(output);
    int rc = collect(&output, fd, pid, &status);
    if (rc < 0)
        return rc;
    if (WIFSIGNALED(status))
        return kc_fail(KC_EIO, "it was killed by signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status) == NOT_FOUND_STATUS)
        return kc_fail(KC_EIO, "a program was not found; give its whole path");
    if (status != 0)
        return kc_fail(KC_EIO, "it exited with status %d; run it by hand to see why",
                       WEXITSTATUS(status));
    return kc_credential_process_parse(out, kc_buffer_span(&output));
}
