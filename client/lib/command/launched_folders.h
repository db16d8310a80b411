/*
 * Which folders leave the key of a launched command: those that the job made, and those of
 * installed packages. They get fixed names in the key and the trace, but the compiler sees their
 * real paths.
 */
#pragma once

#include "client/lib/command/command.h"
#include "client/lib/files/folders.h"

#define KC_ENVIRONMENT_NAME "environment-" /* and a number */
#define KC_WORKING_NAME "working"          /* for the working folder, unless an argument names it */
#define KC_RESOLVED_NAME "resolved-"       /* for those at and above a system folder's real path */

int kc_launched_folders_choose(struct kc_folders *out, const struct kc_command *command);

/* Adds the command's words as the key has them. */
void kc_launched_folders_apply(struct kc_words *out, const struct kc_command *command,
                               const struct kc_folders *folders);
