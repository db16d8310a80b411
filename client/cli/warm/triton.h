/* Builds Triton kernels in Python workers that last, since each pays for importing Triton. */
#pragma once

#include "client/cli/warm/task.h"

kc_task_fn kc_task_build_triton;

/* Call it once no task is under way. */
void kc_triton_end_workers(void);
