/* The Python package knows how to build an extension. Each gets a process of its own. */
#pragma once

#include "client/cli/warm/task.h"

kc_task_fn kc_task_warm_extension;
