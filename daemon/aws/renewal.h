/*
 * The process's present settings and credentials. A use that finds them near their end has them
 * renewed on another thread, and waits only if they are past it.
 */
#pragma once

#include "daemon/aws/settings.h"

/* One thread's copy. It starts zeroed. */
struct kc_aws_snapshot {
    struct kc_aws_settings settings;
    unsigned generation;
};

/* Brings it up to date, or fails with KC_EUNREACHABLE. `ca_file`, for STS, must stay valid. */
int kc_aws_update(struct kc_aws_snapshot *snapshot, const char *ca_file, uint64_t wait_ms);

/* Says that the server has refused its credentials. True if the next update may bring others. */
bool kc_aws_reject(const struct kc_aws_snapshot *snapshot);
