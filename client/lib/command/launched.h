/*
 * A command that came through the launcher. It runs as it was given, in its own folder and with all
 * its variables, and writes its outputs where it says.
 */
#pragma once

#include "client/lib/command/command.h"
#include "client/lib/command/observe.h"

/* They shape a compiler's messages, on a terminal or not. */
#define KC_COLOR_VARIABLES "GCC_COLORS=* GCC_URLS=* TERM_URLS=* NO_COLOR=* NOCOLOR=*"

/* As kc_command_examine(). A command that is declined may be examined in part. */
int kc_launched_examine(struct kc_command *command);

/* A host compiler that compiles nothing, or nvcc asked about itself. No hook counts these. */
bool kc_launched_is_no_build(const struct kc_command *command);

/* What stands for the terminal in a trace. It matters only to a command that has messages. */
void kc_launched_put_terminal(struct kc_buffer *out, const struct kc_command *command);

/* The same for the working folder's path. It matters only to a product that has it. */
void kc_launched_put_working_path(struct kc_buffer *out, const struct kc_command *command);

/* After a run: notes either of them where it matters. The lease has the artifact, if any. */
void kc_launched_note_surroundings(struct kc_lease *lease, const struct kc_command *command,
                                   const struct kc_observation *run);

/* Whether those who wait, whose outputs may lie elsewhere, would be left with the same. */
bool kc_launched_shares_failure(const struct kc_command *command, const struct kc_observation *run);

/* After a success under the lease: fails with the reason if another run may give something else. */
int kc_launched_check(const struct kc_command *command, const struct kc_observation *run,
                      const struct kc_lease *lease);
