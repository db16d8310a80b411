/*
 * What became of each build of a job, for `kerncache run --summary`. As with a manifest's journal,
 * the job's processes write to a folder that `run` reads. Each machine appends to a file of its
 * own there, since appending is not atomic over NFS. An event that is lost fails no request.
 */
#pragma once

#include "client/lib/core/request.h"

#define KC_SUMMARY_VARIABLE "KERNCACHE_SUMMARY" /* the folder */

/* Those of enum kc_outcome come first. */
enum {
    KC_EVENT_FAILED = KC_OUTCOME_FETCHED + 1,
    KC_EVENT_UNCACHED,
    KC_EVENT_SAME, /* under --recheck, one of these three follows a hit */
    KC_EVENT_DIFFERENT,
    KC_EVENT_NOT_COMPARED,
    KC_EVENT_COUNT,
};

struct kc_event {
    unsigned outcome;
    enum kc_kind kind;
    const char *name;
    const char *reason; /* of which the first line is kept */
    uint64_t saved_ms;
};

/* The folder, or NULL if no summary is wanted. */
const char *kc_events_folder(void);

/* Appends EVENT fields to this machine's file. */
void kc_events_append(const char *folder, struct kc_span events);

/* These do nothing unless a summary is wanted. `answer` has the fields of RESULT. */
void kc_events_add(const struct kc_event *event);
void kc_events_add_result(const struct kc_request *request, struct kc_span answer);
void kc_events_add_failure(const struct kc_request *request);

/* Counts a build that went past the cache, in the summary and in the daemon. Only that can fail. */
int kc_count_uncached(enum kc_kind kind, const char *name, const char *reason, bool tells_daemon);
