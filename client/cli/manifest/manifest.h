/* A manifest on disk: its file, and the journal of a job that is still recording or was killed. */
#pragma once

#include "client/cli/manifest/schema.h"

/* All entries, those of the file first and in its order, with their paths made absolute. */
int kc_manifest_read(json_t **out, const char *path);

/* Makes sure that a job can be recorded at `path`, and appends the real path to `real`. */
int kc_manifest_prepare(struct kc_buffer *real, const char *path);

/* Moves the journal into the file. Any number of processes may do so at once, on any node. */
int kc_manifest_checkpoint(const char *real_path);

/* Whether a file that the user names is a manifest, and not a source. */
bool kc_path_is_manifest(const char *path);
