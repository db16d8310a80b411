/* The answer to a STAT, or to a stretch of one, as it grows. */
#pragma once

#include "common/stamp.h"

struct kc_tally {
    bool summing; /* the question accepts a checksum, so `files` stays empty */
    size_t index; /* of the next path in the question */
    uint64_t checksum;
    struct kc_buffer files;
};

void kc_tally_deinit(struct kc_tally *tally);
void kc_tally_add(struct kc_tally *tally, const struct kc_stamp *stamp, const char *path);

/* Takes in the answer for the paths that come next. */
void kc_tally_join(struct kc_tally *tally, const struct kc_tally *next);

/* Completes the fields of FILES. */
const struct kc_buffer *kc_tally_finish(struct kc_tally *tally);
