/*
 * Recording, under `kerncache run --record`. Each distinct request becomes a journal record: a file
 * that is written once, in a folder beside the manifest. That takes no lock, works from any number
 * of nodes, and leaves nothing to do at exit. A record that cannot be saved fails no request.
 */
#pragma once

#include "client/lib/core/request.h"
#include "client/lib/ipc/answers.h"

#define KC_RECORD_VARIABLE "KERNCACHE_RECORD"      /* the manifest */
#define KC_SINCE_VARIABLE "KERNCACHE_RECORD_SINCE" /* when recording began, in ms since 1970 */
#define KC_JOURNAL_SUFFIX ".journal"
#define KC_RECORD_PREFIX "slip-"
#define KC_TEMPORARY_PREFIX "draft-"
#define KC_RECORD_VERSION 1

struct kc_recording {
    const struct kc_request *request; /* NULL if nothing is recorded */
    uint64_t since_ms;
    struct kc_buffer fields; /* of the record */
    struct kc_map written;   /* the files that the job itself wrote: paths, each its own value */
    kc_file_fn *on_file;     /* which fills `written` */
};

/*
 * False if nothing is to be recorded. Until the end, this thread's further requests are steps of
 * this one, and get no record of their own.
 */
bool kc_recording_begin(struct kc_recording *recording, const struct kc_request *request);
void kc_recording_end(struct kc_recording *recording);

/* This thread's recording, and the hook that collects its written files. NULL without one. */
struct kc_recording *kc_recording_current(void);
kc_file_fn *kc_recording_file_hook(void);

/*
 * Adds the folders on this path that the job made, so that a run which names them otherwise gives
 * the same entry. If the key has the path, that goes only for a temporary folder.
 */
void kc_recording_add_made(struct kc_recording *recording, const char *path, bool is_in_key);

bool kc_recording_is_written(const struct kc_recording *recording, const char *path,
                             const struct kc_stamp *stamp);
void kc_recording_add_written(struct kc_recording *recording, const char *path);

/* Appends the written files, with their contents, to the fields. */
void kc_recording_put_written(struct kc_recording *recording);

/* Adds the fields to the journal as one record, unless it has them already. */
void kc_recording_save(const struct kc_recording *recording);

/*
 * A recipe is saved as it begins, and an extension again once its written files are known. A Triton
 * kernel or a value is saved only if it ends with a result.
 */
void kc_recording_begin_recipe(struct kc_recording *recording, const struct kc_request *request);
void kc_recording_end_recipe(struct kc_recording *recording, bool has_result);
