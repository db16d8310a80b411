/* EXPORT: entries that the user holds, as a bundle in CHUNKs. The client answers each with MORE. */
#pragma once

#include "daemon/server/rpc.h"

int kc_export_start(struct kc_caller *caller, struct kc_span fields);
