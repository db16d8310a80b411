#include "client/lib/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "common/base/error.h"
#include "common/base/spawn.h"
#include "common/fs/paths.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void kc_process_lock(void)
{
    pthread_mutex_lock(&lock);
}

void kc_process_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void lock_across_forks(void)
{
    pthread_atfork(kc_process_lock, kc_process_unlock, kc_process_unlock);
}

int kc_process_start_thread(pthread_t *out, void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(out, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error ? kc_fail(KC_ENOMEM, "cannot start a thread: %s", strerror(error)) : 0;
}

int kc_process_spawn(pid_t *out, char *const arguments[], char *const environment[], int fd,
                     bool wants_errors)
{
    KC_BUFFER(program);
    int rc = kc_path_find_program(&program, arguments[0]);
    if (rc < 0)
        return KC_EUNREACHABLE;

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fd, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, wants_errors ? STDIN_FILENO : STDOUT_FILENO,
                                     STDERR_FILENO);
    posix_spawnattr_t attributes;
    kc_spawn_attributes_init(&attributes);

    errno = posix_spawn(out, program.data, &actions, &attributes, arguments, environment);
    rc = errno ? kc_fail(KC_EUNREACHABLE, "cannot start %s: %m", program.data) : 0;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return rc;
}

int kc_process_reap(pid_t pid)
{
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return status;
}
