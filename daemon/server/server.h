/* The running daemon: its parts, its clock, and its end. */
#pragma once

#include "daemon/server/launch.h"

/* Serves until it is told to stop or has been idle for long enough. */
int kc_server_run(struct kc_launch *launch, const struct kc_config *config);
