/*
 * Digests of files that a user has sent, remembered by stamp and path so that they need not be
 * sent again. Each user has a table of their own. Any thread may use it.
 */
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include "common/base/buffer.h"
#include "common/base/map.h"
#include "daemon/base/digest.h"

struct kc_memo {
    pthread_mutex_t lock;
    struct kc_map tables;
    struct kc_buffer unsaved;
};

void kc_memo_init(struct kc_memo *memo);
void kc_memo_deinit(struct kc_memo *memo);

/* `file` is the value of a FILE field, whose stamp must be settled. */
bool kc_memo_get(struct kc_memo *memo, uid_t uid, struct kc_span file, struct kc_digest *out);
void kc_memo_put(struct kc_memo *memo, uid_t uid, struct kc_span file,
                 const struct kc_digest *digest);

/* What has been put since the last call, as a batch for kc_memo_restore(). */
struct kc_buffer kc_memo_take_unsaved(struct kc_memo *memo);
void kc_memo_restore(struct kc_memo *memo, struct kc_span batch);
