/* UNPIN: lifting pins, in the store and then in the cluster tier. */
#pragma once

#include "daemon/server/rpc.h"

int kc_unpin_start(struct kc_caller *caller, struct kc_span fields);
