/* Finds what a program has built under a recipe, and builds it again if it is a Triton kernel. */
#pragma once

#include "client/cli/warm/task.h"

kc_task_fn kc_task_warm_recipe;
