/* The store's part of the commands. Each call is short, so that lookups get their turn between. */
#pragma once

#include <limits.h>

#include "daemon/base/json.h"
#include "daemon/store/selection.h"

struct kc_report_query {
    int64_t uid; /* whose holds, or KC_EVERYONE */
    int64_t asker;
    bool reads_store; /* the asker could open its file, and so may see anything in it */
    bool shared;      /* the daemon serves every user */
    const struct kc_uids *trusted_publishers;
    int64_t cursor;
    char name[NAME_MAX + 1]; /* to find */

    /* For gc. */
    bool drops_selected;
    struct kc_selection selection;
    enum kc_pins pins;
};

/* Adds to `answer`. False if it has to be called again. */
typedef bool kc_report_fn(struct kc_db *db, struct kc_report_query *query, json_t *answer);

kc_report_fn kc_report_usage, kc_report_gc, kc_report_verify;

/* One page, the oldest first; "cursor" is set if there is another. */
kc_report_fn kc_report_entries, kc_report_history;
