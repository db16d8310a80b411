/* The answer, for a client that has proved the entry's trace. */
#pragma once

#include "daemon/lookup/query.h"

/* A step: loads or fetches the artifact, and sends it. MISS if it proves to be gone. */
int kc_deliver(struct kc_query *query, struct kc_entry *entry, enum kc_outcome outcome,
               const char *reason /* or NULL */);
