/* The backend's calls that go through the whole tier in a bucket. */
#pragma once

#include "daemon/backends/backend.h"

int kc_s3_sweep(struct kc_session *session);
int kc_s3_measure(struct kc_session *session, bool purging, struct kc_tier_usage *usage);
