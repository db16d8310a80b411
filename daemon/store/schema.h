/* The tables of the store. */
#pragma once

#define KC_STORE_VERSION 1

/* Step N takes a store of version N to N + 1. A released step never changes. */
extern const char *const kc_schema_steps[KC_STORE_VERSION];

/* What release 0.1.0 does without. It takes no version, so that release still opens the store. */
extern const char kc_schema_additions[];

/* Stands in for those in a store that cannot be written. */
extern const char kc_schema_temporary_additions[];

/* Moves the stand-ins' rows to the additions, once those could be made, and drops the stand-ins. */
extern const char kc_schema_end_temporary_additions[];

/* Causes in `history`, of the rows that are not of a build by or for the cache. */
#define KC_HISTORY_UNCACHED "uncached"
#define KC_HISTORY_REUSED "reused" /* imported, fetched, or built by another user */
#define KC_SQL_IS_NO_BUILD "(cause = '" KC_HISTORY_UNCACHED "' OR cause = '" KC_HISTORY_REUSED "')"

/* The name of an entry's kind, in a query of `entries`. */
#define KC_SQL_KIND                                                                                \
    "kind_of((SELECT kind FROM kinds WHERE kinds.entry = entries.id), toolchain != '', name)"

/* Likewise its publisher: its owner, else the one on record, else KC_PUBLISHER_UNKNOWN. */
#define KC_SQL_PUBLISHER                                                                           \
    "coalesce(nullif(owner, -1), (SELECT uid FROM publishers WHERE entry = id), -3)"
