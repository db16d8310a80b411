/*
 * `kerncache run --recheck`. A lookup keeps its hit and answers with a lease instead, so every
 * caller builds as on a miss. What it hands in is compared with the hit, and is not published.
 */
#pragma once

#include "client/lib/core/request.h"

#define KC_RECHECK_VARIABLE "KERNCACHE_RECHECK" /* the folder that gets the parts that differ */

/* The paths that a build saw but its key lacks, each ending in NUL. A hit may name them. */
#define KC_FOLDERS_PART "folders"

/* Zeroed is none. */
struct kc_recheck {
    struct kc_buffer hit;       /* the fields of RESULT */
    const char *_Atomic excuse; /* why this build need not repeat, or NULL */
};

bool kc_recheck_is_wanted(const struct kc_request *request);

/* `answer` has the fields of RESULT. False if the caller is to get it as it is. */
bool kc_recheck_begin(struct kc_recheck *recheck, const struct kc_request *request,
                      struct kc_span answer);

/* Each of these tells the summary. `outcome` holds ARTIFACT, or CODE and TEXT. */
void kc_recheck_end(const struct kc_recheck *recheck, const struct kc_request *request,
                    struct kc_span outcome);
void kc_recheck_skip(const struct kc_request *request, const char *reason);
