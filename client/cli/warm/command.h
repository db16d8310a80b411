/* Runs a recorded compiler command through the cache, as the launcher did for its job. */
#pragma once

#include "client/cli/warm/task.h"

kc_task_fn kc_task_warm_command;
