/* Keeping the store within its limits. Eviction never drops a hold that is pinned. */
#pragma once

#include "daemon/store/records.h"
#include "daemon/store/selection.h"

/* A page for each table and index. */
#define KC_EMPTY_STORE_BYTES (UINT64_C(104) << 10)

/* The bytes of the database file that are in use. */
uint64_t kc_db_size(struct kc_db *db);

/* Whether an entry of this packed size fits, once others have made room. */
bool kc_db_can_keep(const struct kc_db *db, uint64_t size);

/* Adds an entry if it can be kept, and evicts others as it must. Gives whether it did. */
bool kc_db_add_and_trim(struct kc_db *db, const struct kc_new_record *added);

/*
 * If the store, its disk or a user is past a limit, drops holds until well below it, sparing the
 * entry `newest` if any other will do, and gives the space back. Gives how many holds it dropped.
 */
uint64_t kc_db_trim(struct kc_db *db, int64_t newest);

/* The disk's part of that, which is cheap while it has store.min_free. */
uint64_t kc_db_trim_for_disk(struct kc_db *db, int64_t newest);

/* Drops some of the selected holds, and gives how many. 0 once none is left. */
uint64_t kc_db_drop_selected(struct kc_db *db, const struct kc_selection *selection,
                             enum kc_pins pins);

/* Returns free pages to the file system. */
void kc_db_shrink(struct kc_db *db);
