/* KEEP: makes sure that entries which the user holds will be there for a job, on any node. */
#pragma once

#include "daemon/server/rpc.h"

int kc_keep_start(struct kc_caller *caller, struct kc_span fields);
