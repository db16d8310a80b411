/*
 * Does nvcc's work by running the commands of its plan, side by side while cores are idle. The
 * temporary names are fixed, so that an object has the same bytes in every run.
 */
#pragma once

#include "client/lib/arguments/stage_options.h"

/* Instead of an exit status: nothing has been printed, and nvcc is to run whole. */
#define KC_STAGES_DECLINED (-1)

/* Returns nvcc's exit status. Stages that follow a failed one may be left running. */
int kc_stages_run(char **nvcc, const struct kc_stage_options *options);
