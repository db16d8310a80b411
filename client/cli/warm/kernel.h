/* Asks for a kernel or a recipe just as its job would. */
#pragma once

#include "client/cli/warm/task.h"

kc_task_fn kc_task_warm_kernel, kc_task_find_recipe;
