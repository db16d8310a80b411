/* Measuring the folder, and keeping it in size. Nodes that sweep at once choose the same files. */
#pragma once

#include "daemon/backends/backend.h"

int kc_folder_sweep(struct kc_session *session);
int kc_folder_measure(struct kc_session *session, bool purging, struct kc_tier_usage *usage);
