/* Entries for the tests of the tier and of bundles. All of one follows from its numbers. */
#pragma once

#include "daemon/store/packed_entry.h"

#define KC_PARCEL(name) KC_CLEANUP(kc_parcel_deinit) struct kc_parcel name

/* `number` names the request and `version` the trace. The artifact does not compress. */
struct kc_parcel kc_sample_parcel(unsigned number, unsigned version, int64_t owner, size_t size);
