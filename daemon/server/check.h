/* kerncached --check. */
#pragma once

#include "daemon/server/launch.h"

/* Refuses what a start would, except places in use, and logs the warnings. It changes no file. */
int kc_check_start(const struct kc_launch *launch, struct kc_config *config);
