/* The answer to a STAT, or to a slice of one, as it grows. */
#pragma once

#include "common/fs/stamp.h"

struct kc_stat_reply {
    bool summing; /* the question accepts a checksum, so `files` stays empty */
    size_t index; /* of the next path in the question */
    uint64_t checksum;
    struct kc_buffer files;
};

void kc_stat_reply_deinit(struct kc_stat_reply *reply);
void kc_stat_reply_add(struct kc_stat_reply *reply, const struct kc_stamp *stamp, const char *path);

/* Appends the answer for the paths that come next. */
void kc_stat_reply_append(struct kc_stat_reply *reply, const struct kc_stat_reply *next);

/* Completes the fields of FILES. */
const struct kc_buffer *kc_stat_reply_finish(struct kc_stat_reply *reply);
