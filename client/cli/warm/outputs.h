/* Keeps a recorded command from writing anywhere but in its workspace. */
#pragma once

#include "client/cli/warm/workspace.h"
#include "client/lib/command/command.h"

/* Changes what an examined command runs with and writes to, and not its key. */
int kc_outputs_redirect(struct kc_command *command, const struct kc_workspace *workspace);
