/*
 * The file system that NVRTC sees. It reaches files through __xstat and fopen; this program defines
 * both, so every header is served from memory and no probe goes unrecorded.
 */
#pragma once

#include <stdio.h>

#include "common/base/buffer.h"
#include "common/fs/stamp.h"

struct kc_served_file {
    enum kc_file_state state;
    uint64_t number; /* the same for two paths to one file, as #pragma once needs */
    struct kc_span text;
};

/* From the first STATE, NUMBER and TEXT among the fields. */
struct kc_served_file kc_served_file_get(struct kc_span fields);

/* Asked once for each path. The text is copied. It does not return if it cannot answer. */
typedef void kc_serve_fn(void *context, const char *path, struct kc_served_file *out);

/* Starts serving for a compile of the source with this path, which is borrowed. */
void kc_files_serve(const char *source_path, kc_serve_fn *serve, void *context);

/* What NVRTC is told that the working directory is, in place of a fixed name. It is borrowed. */
void kc_files_set_working_folder(const char *path);

/* Asks for a path as NVRTC would by opening it. */
void kc_files_ask(const char *path);

/* What NVRTC calls a temporary file of process 1. */
#define KC_SCRATCH_PATH "/tmp/edg0_1"

/* NVRTC gets this stream, once, when it opens the path with a mode that starts so. At most two. */
void kc_files_preopen(const char *path, char mode, FILE *stream);

/* Appends fields that say what each path was found to be, without the texts. */
void kc_files_describe(struct kc_buffer *out);

/*
 * Goes on from where another worker's description ends. A text is asked for if NVRTC opens its
 * file. False if one of the files is this source, which that worker took for a header.
 */
bool kc_files_resume(struct kc_span description);

/* Whether the path was asked for before, by this worker or the one that it goes on from. */
bool kc_files_know(const char *path);

/* Forgets the files. Every path is then absent. */
void kc_files_stop(void);
