/* CANCEL: ending requests that are under way, and their builds. */
#pragma once

#include "daemon/server/rpc.h"

int kc_cancel(struct kc_caller *caller, struct kc_span fields);
