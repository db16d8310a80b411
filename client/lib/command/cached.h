/* One compiler command through the cache: its output is restored, or else built and published. */
#pragma once

#include "client/lib/command/execute.h"

struct kc_cache_options {
    struct kc_wait_options wait;
    struct kc_lease *parent;           /* the build that this one is a step of, or NULL */
    const char *local_folder;          /* for scratch folders, or NULL */
    const char *header;                /* for a target: one that is worth precompiling, or NULL */
    const char *file_name;             /* of a target; the linker may write it into the file */
    bool inherits;                     /* as in struct kc_program */
    bool uncached;                     /* just run it as given */
    bool wants_key;                    /* which costs a copy of the output after a build */
    bool background, no_wait, explain; /* as in struct kc_request */
    bool no_build;                     /* a miss is KC_ENOENT */

    struct kc_precompiler *precompiler; /* of the target that this is a step of, or NULL */

    /* Is told of each command that is about to run, on any thread. Or NULL. */
    void (*on_run)(void *context, const struct kc_command *command);
    void *run_context;
};

/*
 * Leaves what the examined command would: its output at `output`, its streams and its status. A
 * failing command is no error. One that is declined is run as given, and `out` says why. A launched
 * command names its outputs itself, and `output` is then NULL.
 */
int kc_command_run(struct kc_command_result *out, const struct kc_command *command,
                   const char *output, const struct kc_cache_options *options);
