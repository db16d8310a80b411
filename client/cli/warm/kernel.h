/* Asks for a kernel just as its job would. */
#pragma once

#include "client/cli/warm/task.h"

kc_task_fn kc_task_warm_kernel;
