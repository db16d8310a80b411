/* Pins: holds that eviction, and `gc` unless it is forced, spare until a time. */
#pragma once

#include <sys/types.h>

#include "daemon/store/records.h"
#include "daemon/store/selection.h"

/* The most bytes that a user can count on keeping, besides what is pinned already. */
uint64_t kc_db_room(struct kc_db *db, uid_t uid);

/*
 * Pins the user's holds on an array of entry ids, without shortening any pin. It is all or nothing:
 * KC_ELIMIT if they do not fit, KC_EIO if the store cannot be written.
 */
int kc_db_pin(struct kc_db *db, uid_t uid, struct kc_span ids, uint64_t until_ms);

/* Lifts the selected pins. Fills `lifted` with one struct kc_selected for each of their entries. */
int kc_db_unpin(struct kc_db *db, const struct kc_selection *selection, struct kc_buffer *lifted);

/* Of the entry that `record` would replace. 0 if the user has not pinned it. */
uint64_t kc_db_pinned_until(struct kc_db *db, const struct kc_record *record, uid_t uid);

/* By anyone. */
bool kc_db_is_pinned(struct kc_db *db, int64_t id);
