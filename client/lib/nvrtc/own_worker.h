/* Compiling in the client: with an NVRTC that a shared daemon must not load, or without a daemon.
 */
#pragma once

#include "client/lib/nvrtc/source.h"

/* Runs the daemon's worker program as this user. `terms` are the fields of LEASE. */
int kc_own_worker_build(struct kc_source *source, struct kc_span terms, struct kc_result **out);

/* Without a daemon, for a caller that left the choice to it. KC_ENOENT if no NVRTC is found. */
int kc_own_worker_build_with_usual_nvrtc(struct kc_source *source, struct kc_result **out);
