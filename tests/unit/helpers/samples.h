/* Entries for the store's tests. All of a sample follows from its number, so it can be checked. */
#pragma once

#include "daemon/store/records.h"

#define KC_DB(name) KC_CLEANUP(kc_db_close) struct kc_db name = {0}

struct kc_sample {
    unsigned number;  /* names the request */
    unsigned version; /* names the trace */
    size_t size;      /* of the artifact; 1000 for 0 */
    uid_t uid;
    uint64_t idle_ms;
    uint64_t cost_ms;
};

/* Opens the store in the working directory. A `max_size` of 0 stands for plenty. */
void kc_sample_open(struct kc_db *db, struct kc_store_limits limits);

struct kc_record kc_sample_record(struct kc_sample sample);

/* Adds and trims, as the daemon does. False if the store failed. */
bool kc_sample_add(struct kc_db *db, struct kc_sample sample);

/* Reads as the daemon does. Fails the test if the store gives any other bytes than the sample's. */
bool kc_sample_is_served(struct kc_db *db, struct kc_sample sample);

/* One round of `gc`, for a user or KC_EVERYONE. Gives how many holds it dropped. */
uint64_t kc_sample_gc(struct kc_db *db, int64_t uid, uint64_t used_by_ms);

/* SQLite finds no fault, the sums are right, and nothing is kept that nobody holds. */
void kc_assert_store_is_sound(struct kc_db *db);

uint64_t kc_file_size(const char *path);
