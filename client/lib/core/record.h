/*
 * Recording, under `kerncache run --record`. Each distinct request becomes a slip: a file that is
 * written once, in a folder beside the manifest. That takes no lock, works from any number of
 * nodes, and leaves nothing to do at exit. A slip that cannot be written does not fail the request.
 */
#pragma once

#include "client/lib/core/request.h"
#include "common/base/map.h"
#include "common/fs/stamp.h"

#define KC_RECORD_VARIABLE "KERNCACHE_RECORD"      /* the manifest */
#define KC_SINCE_VARIABLE "KERNCACHE_RECORD_SINCE" /* when the job began, in ms since 1970 */
#define KC_JOURNAL_SUFFIX ".journal"
#define KC_SLIP_PREFIX "slip-"
#define KC_DRAFT_PREFIX "draft-"
#define KC_SLIP_VERSION 1

struct kc_recording {
    const struct kc_request *request; /* NULL if nothing is recorded */
    uint64_t since_ms;
    struct kc_buffer slip;
    struct kc_map written; /* paths, each its own value */
};

/*
 * Notes the request, with one more name expression unless that is NULL. Until the end, further
 * requests of this thread count as its own work.
 */
void kc_recording_begin(struct kc_recording *recording, const struct kc_request *request,
                        const char *expression);

bool kc_recording_is_on(void); /* for this thread's request */

/* This thread's request has met a file, which the job itself may have written. */
void kc_recording_see(const char *fixed_path, const char *real_path, const struct kc_stamp *stamp);

/* This thread's source was built by this nvcc, whose environment is these TEXT fields. */
void kc_recording_see_nvcc(const char *path, struct kc_span environment, bool in_place);

/* Notes it again, with its toolchain and the files that the job wrote. `result` may be NULL. */
void kc_recording_end(struct kc_recording *recording, const struct kc_result *result);
