/* Starting the RPCs. An administrator's cover everyone, and anyone else's only what they hold. */
#pragma once

#include "daemon/server/rpc.h"

/* Answers at once, or sets the caller's `rpc` until it has. After an error, refuse the caller. */
int kc_commands_dispatch(struct kc_caller *caller, enum kc_message_type type,
                         struct kc_span fields);
