/* What the daemon needs to tell how much memory a compiler command will take. */
#pragma once

#include "client/lib/command/command.h"
#include "client/lib/core/request.h"

/* Of an examined command. */
struct kc_demand kc_command_demand(const struct kc_command *command);
