/*
 * A file that gets its name only once it is complete, so that nobody reads half of it. A device or
 * a link is written in place.
 */
#pragma once

#include <stdio.h>

#include "common/base/buffer.h"

struct kc_output_file {
    FILE *stream;
    const char *path;
    struct kc_buffer temporary; /* empty if there is none to rename or remove */
};

/* Both return false with errno set. */
bool kc_output_file_open(struct kc_output_file *file, const char *path);
bool kc_output_file_commit(struct kc_output_file *file);

/* All of it in one call. An executable file may be run by whoever may read it. */
int kc_output_file_write(const char *path, struct kc_span bytes, bool executable);

/* Discards what was not committed. */
void kc_output_file_deinit(struct kc_output_file *file);
