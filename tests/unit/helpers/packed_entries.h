/* Entries for the tests of the tier and of bundles. All of one follows from its numbers. */
#pragma once

#include "daemon/store/packed_entry.h"

#define KC_PACKED_ENTRY(name) KC_CLEANUP(kc_packed_entry_deinit) struct kc_packed_entry name

/* `number` names the request and `version` the trace. The artifact does not compress. */
struct kc_packed_entry kc_sample_packed_entry(unsigned number, unsigned version, int64_t owner,
                                              size_t size);
