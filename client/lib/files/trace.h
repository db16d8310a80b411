/*
 * The trace of a build by the caller: each path that it asked for, and what was there at the time,
 * so that a change during the build shows. Several threads may note paths at once.
 */
#pragma once

#include <pthread.h>

#include "client/lib/files/folders.h"
#include "common/base/map.h"
#include "common/fs/stamp.h"

struct kc_note {
    struct kc_stamp stamp;
    uint64_t checksum; /* of a file too new for its stamp to show a change, or of a linked one */
    bool is_linked;    /* uv changes the ctime of such a file whenever it makes an environment */
    char fixed_path[];
};

/* Whether the file, which has this stamp now, is as it was noted. The note then has that stamp. */
bool kc_note_refresh(struct kc_note *note, const struct kc_stamp *stamp, const char *real_path);

/* The larger build that a build is a step of. Zeroed is none. */
struct kc_trace_parent {
    struct kc_trace *trace;
    struct kc_buffer except; /* a folder whose paths it does not get, with a final slash */
};

struct kc_trace {
    const struct kc_folders *folders;
    const struct kc_trace_parent *parent;
    pthread_mutex_t lock;   /* guards the rest */
    struct kc_map notes;    /* by fixed path */
    struct kc_buffer paths; /* PATH fields, in the order first noted */
    char uncacheable[256];  /* why the result must not be cached, or empty */
};

/* Forgets every path, and so frees all that it holds. */
void kc_trace_clear(struct kc_trace *trace);

/* These note a path once, in the parents too. A failure marks the trace uncacheable. */
int kc_trace_note(struct kc_trace *trace, const char *path);
int kc_trace_note_fixed(struct kc_trace *trace, const char *fixed_path, const char *real_path);
void kc_trace_note_in_parent(const struct kc_trace_parent *parent, const char *real_path);

/* Notes what was read earlier, in one chunk. It is for a trace without a parent. */
int kc_trace_note_as_read(struct kc_trace *trace, struct kc_span fixed_path,
                          const struct kc_stamp *stamp, struct kc_span text);

/* If `rc` is an error, its message is why this trace and its parents are uncacheable. Gives `rc`.
 */
int kc_trace_mark_uncacheable(struct kc_trace *trace, int rc);
