#include "client/launcher/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "client/lib/base/audit_list.h"
#include "client/lib/base/disabled_hooks.h"
#include "client/lib/command/launched.h"
#include "client/lib/command/record_command.h"
#include "client/lib/core/events.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

/* As a shell has them. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

static const int ending_signals[] = {SIGHUP, SIGINT, SIGTERM};
static volatile sig_atomic_t received_signal;

static void keep_signal(int number)
{
    received_signal = number;
}

/* So that the scratch folder and half-written outputs can be removed first. */
static void handle_signals(sighandler_t handler)
{
    struct sigaction before, action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < KC_COUNT(ending_signals); i++)
        if (sigaction(ending_signals[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(ending_signals[i], &action, NULL);
}

static int wait_cb(void *context, const char *status, uint64_t waited_ms)
{
    return received_signal || kc_deadline_refuse_dead_socket(context, status, waited_ms);
}

static int end_by_signal(int number)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0}); /* the compiler's own is the one to keep */
    signal(number, SIG_DFL);
    raise(number);
    return 128 + number;
}

static int become_compiler(char **argv, const char *caught)
{
    KC_WORDS(environment);
    kc_audit_list_remove(&environment, (const char *const *)environ);
    if (!environment.failed)
        execvpe(caught ? caught : argv[0], argv, (char *const *)kc_words_list(&environment));
    int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    fprintf(stderr, "kerncache: cannot run %s: %m\n", argv[0]);
    return status;
}

static int examine(struct kc_command *command, char **argv, const char *caught)
{
    kc_words_extend(&command->argv, (const char *const *)argv);
    kc_words_extend(&command->environment.given, (const char *const *)environ);
    command->is_on_terminal = isatty(STDERR_FILENO);
    if (fcntl(STDOUT_FILENO, F_GETFD) < 0 || fcntl(STDERR_FILENO, F_GETFD) < 0)
        return kc_fail(KC_EIO, "one of its standard streams is closed");
    int rc = kc_path_absolute(&command->folder, ".");
    if (rc == 0 && !kc_path_is_same_file(".", command->folder.data))
        return kc_fail(KC_EIO, "its working folder cannot be reached by its path");
    if (rc < 0 || (rc = kc_launched_examine(command)) < 0)
        return rc;
    if (command->declined[0])
        return kc_fail(KC_EDENIED, "%s", command->declined);
    if (caught && strcmp(caught, command->compiler.path.data) != 0)
        return kc_fail(KC_EDENIED, "it was started under a name that does not lead to it");
    return 0;
}

/* The streams are the program's, so the reason goes only to the log and the summary. */
static void count_uncached(const struct kc_command *command, const char *reason, bool tells_daemon)
{
    KC_BUFFER(name);
    KC_CLEANUP(kc_freep) char *kept = strdup(reason);
    kc_command_put_name(&name, command, NULL);
    kc_count_uncached(KC_KIND_COMMAND, kc_buffer_text(&name), kept ? kept : "", tells_daemon);
}

static int end_as(const struct kc_observation *run)
{
    fwrite(kc_buffer_text(&run->errors), 1, run->errors.size, stderr);
    fwrite(kc_buffer_text(&run->output), 1, run->output.size, stdout);
    fflush(stdout);
    return WIFSIGNALED(run->wait_status) ? end_by_signal(WTERMSIG(run->wait_status))
                                         : WEXITSTATUS(run->wait_status);
}

int kc_launch(char **argv, const char *caught)
{
    if (kc_disabled_hooks() & KC_HOOK_COMMANDS)
        return become_compiler(argv, caught);
    KC_CLEANUP(kc_command_deinit) struct kc_command command = {0};
    if (examine(&command, argv, caught) < 0) {
        if (command.argv.count > 0 && !(caught && kc_launched_is_no_build(&command)))
            count_uncached(&command, kc_error_message(), true);
        return become_compiler(argv, caught);
    }

    handle_signals(keep_signal);
    KC_CLEANUP(kc_command_result_deinit) struct kc_command_result result = {0};
    struct kc_cache_options options = {.wait.on_wait = wait_cb, .inherits = true};
    int rc = kc_command_run_recorded(&result, &command, options);
    handle_signals(SIG_DFL);
    if (received_signal)
        return end_by_signal(received_signal);
    if (rc == KC_EABORTED) {
        fprintf(stderr, "kerncache: %s\n", kc_error_message());
        return EXIT_FAILURE;
    }
    if (rc == KC_ECANCELED)
        count_uncached(&command, "no daemon listens on its socket", false);
    else if (rc < 0 || result.declined[0])
        count_uncached(&command, rc < 0 ? kc_error_message() : result.declined,
                       rc != KC_EUNREACHABLE && rc != KC_ETIMEOUT);
    return rc < 0 ? become_compiler(argv, caught) : end_as(&result.run);
}
