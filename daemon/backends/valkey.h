/*
 * The tier on a server: an object is a string, an index is a set sorted by time of use, and a lease
 * is a string that expires. Keys expire a while after their last use, which a pin puts in the
 * future, so the policy volatile-ttl evicts the least recently used first and the pinned last.
 */
#pragma once

#include "daemon/backends/backend.h"

extern const struct kc_backend kc_valkey_backend;
