/* The store's part of the commands. Each call is short, so that lookups get their turn between. */
#pragma once

#include "daemon/base/json.h"
#include "daemon/store/database.h"

struct kc_report_query {
    int64_t uid; /* whose holds, or KC_EVERYONE */
    int64_t asker;
    int64_t cursor;
    bool drops_unused;
    uint64_t used_by_ms;
};

/* Adds to `answer`. False if it has to be called again. */
typedef bool kc_report_fn(struct kc_db *db, struct kc_report_query *query, json_t *answer);

kc_report_fn kc_report_usage, kc_report_gc, kc_report_verify;

/* The asker's own builds, the oldest first. Their reasons hold private paths and options. */
kc_report_fn kc_report_history;

/* One page; "cursor" is set if there is another. */
kc_report_fn kc_report_entries;
