/* Runs a command under a lease: with fixed names and its counted environment, and observed. */
#pragma once

#include "client/lib/command/command.h"
#include "client/lib/command/observe.h"
#include "client/lib/command/scratch.h"

struct kc_execution {
    const struct kc_command *command;
    const struct kc_scratch *scratch;
    struct kc_lease *lease; /* NULL to run it as given, unobserved */
    struct kc_deadline *deadline;

    const char *output;         /* in the place of KC_OUTPUT_WORD */
    const char *const *objects; /* in the place of KC_OBJECTS_WORD */
    const char *const *first;   /* options that only save time, to go before the others */
    const char *const *last;    /* words to go after the others */
    const char *folder;         /* to run in, if not the command's */
    bool inherits;              /* as in struct kc_program */
};

/* The paths of the files that it is to write, NULL-terminated. */
#define KC_OUTPUTS_OF(execution)                                                                   \
    ((execution)->command->is_launched ? kc_words_list(&(execution)->command->output_paths)        \
                                       : KC_STRINGS((execution)->output))

/* What a command gave. Zeroed is empty. */
struct kc_command_result {
    struct kc_observation run;

    /* Why this command cannot be cached, now or later, or empty. Its result is still right. */
    char declined[KC_REASON_BYTES];

    char key[65]; /* of its entry, if it has one and the caller wants it */
    bool was_built, was_fetched;
};

void kc_command_result_deinit(struct kc_command_result *result);

/*
 * A failing command is no error. If our changes may have made it fail, it is run once more as it
 * was given, and a success then marks the lease uncacheable.
 */
int kc_execute(struct kc_command_result *out, const struct kc_execution *execution);

/* Adds the options that kc_execute() gives the host compiler besides the command's own. */
void kc_execute_add_options(struct kc_words *out, const struct kc_command *command,
                            const struct kc_lease *lease);

/* Appends both of its streams to `log`. A failure is KC_EBUILD or KC_ECRASH, with them. */
int kc_command_result_check(const struct kc_command_result *result,
                            const struct kc_command *command, struct kc_buffer *log);
