/*
 * The folders that a build sees under fixed names, as /kerncache/source, so that it comes out the
 * same in every checkout. Only the client knows where they really are.
 */
#pragma once

#include "common/base/buffer.h"

/* Zeroed is empty. */
struct kc_folders {
    struct kc_buffer pairs; /* NAME and FOLDER fields */
    const char *working;    /* where relative paths start, or NULL for this process's folder */
};

void kc_folders_deinit(struct kc_folders *folders);

bool kc_folders_is_name(const char *name);

/* `real` is absolute. */
int kc_folders_add(struct kc_folders *folders, const char *name, struct kc_span real);

/* Adds the FOLDER fields of a message as toolkit-0 and so on. */
int kc_folders_add_toolkit(struct kc_folders *folders, struct kc_span fields);

/* These append a path: as it is, if it lies in none of the folders. */
void kc_folders_to_real(const struct kc_folders *folders, struct kc_buffer *out, const char *fixed);
void kc_folders_to_fixed(const struct kc_folders *folders, struct kc_buffer *out, const char *real);

/* Appends a log, with fixed names in place of the real paths that start a word. */
void kc_folders_fix_text(const struct kc_folders *folders, struct kc_buffer *out, const char *text);

/* Appends a log, with real paths in place of the fixed names. */
void kc_folders_map_text(const struct kc_folders *folders, struct kc_buffer *out, const char *text);
