/* What is made of the preprocessors' output before the front ends start. */
#pragma once

#include "client/helpers/stages/plan.h"
#include "client/lib/arguments/stage_options.h"

/* Writes the module id and the depfile. False if nvcc had better do so. */
bool kc_preprocessed_finish(const struct kc_plan *plan, const struct kc_stage_options *options);
