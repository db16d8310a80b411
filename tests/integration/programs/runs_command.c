/* runs_command COMPILER ARGUMENT...: one command through the engine, which it ends as. */
#include <stdio.h>
#include <sys/wait.h>

#include "client/lib/command/cached.h"
#include "common/fs/paths.h"

#define EXIT_ERROR 99

int main(int argc, char **argv)
{
    (void)argc;
    KC_CLEANUP(kc_command_deinit) struct kc_command command = {0};
    kc_words_extend(&command.argv, (const char *const *)argv + 1);
    kc_words_extend(&command.environment.given, (const char *const *)environ);
    KC_CLEANUP(kc_command_result_deinit) struct kc_command_result result = {0};
    struct kc_cache_options options = {.inherits = true};
    if (kc_path_absolute(&command.folder, ".") < 0 || kc_command_examine(&command) < 0 ||
        kc_command_run(&result, &command, command.output.data, &options) < 0) {
        fprintf(stderr, "error: %s\n", kc_error_message());
        return EXIT_ERROR;
    }

    fwrite(kc_buffer_text(&result.run.output), 1, result.run.output.size, stdout);
    fwrite(kc_buffer_text(&result.run.errors), 1, result.run.errors.size, stderr);
    if (result.declined[0])
        fprintf(stderr, "declined: %s\n", result.declined);
    return WIFEXITED(result.run.wait_status) ? WEXITSTATUS(result.run.wait_status) : EXIT_ERROR;
}
