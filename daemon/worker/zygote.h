#pragma once

#include "common/wire/link.h"
#include "daemon/worker/nvrtc.h"

/*
 * Has a worker ready for each FORK message, kills one whose socket the daemon has closed, and
 * reports those that die. Returns when the daemon hangs up, or the files in `ready` have been
 * replaced. This process never sees a user's bytes, so no worker inherits another's.
 */
int kc_zygote_run(struct kc_link *control, const struct kc_nvrtc *nvrtc, struct kc_span ready,
                  struct kc_span filter);
