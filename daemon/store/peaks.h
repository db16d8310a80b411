/* The memory that each user's compiler commands needed. The client says which ones are alike. */
#pragma once

#include "daemon/store/database.h"
#include "daemon/users/admission.h"

struct kc_peak_key {
    uid_t uid;
    uint64_t command, source;
};

/* Replaces an earlier one. A user's oldest make room. */
void kc_db_add_peak(struct kc_db *db, const struct kc_peak_key *key, uint64_t bytes);

struct kc_peaks kc_db_read_peaks(struct kc_db *db, const struct kc_peak_key *key);
