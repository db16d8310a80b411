/* Answers the daemon's questions about the client's files, since it opens none of them itself. */
#pragma once

#include "client/lib/base/deadline.h"
#include "client/lib/files/stamper.h"
#include "client/lib/files/trace.h"
#include "common/wire/link.h"

typedef void kc_file_fn(const char *fixed_path, const char *real_path,
                        const struct kc_stamp *stamp);

/* How to answer. Any member may be NULL; without `folders`, a question is an error. */
struct kc_answers {
    const struct kc_folders *folders;
    struct kc_stamp_cache *stamp_cache;
    const struct kc_trace *trace;         /* the files must still be as they were noted here */
    const struct kc_trace_parent *parent; /* notes each path before it is stamped */
    kc_file_fn *on_file;                  /* called with each stamp */
};

/* Answers STAT or READ. KC_ECANCELED if a file is not as it was noted. */
int kc_answers_send(const struct kc_answers *answers, const struct kc_message *question,
                    struct kc_link *link, struct kc_deadline *deadline);
