/* AWS's shared files, ~/.aws/config and ~/.aws/credentials: INI in which an indent nests keys. */
#pragma once

#include <stdio.h>

#include "common/base/buffer.h"

struct kc_shared_file {
    struct kc_buffer settings; /* for each: its section, its key and its value, each with a NUL */
};

void kc_shared_file_deinit(struct kc_shared_file *file);

/* A message names the line, but never quotes it. */
int kc_shared_file_parse(struct kc_shared_file *file, FILE *text, const char *path);

/* A file that does not exist is empty. */
int kc_shared_file_read(struct kc_shared_file *file, const char *path);

/*
 * The value in the section "[kind name]", or "[name]" if `kind` is empty; or NULL. A nested key is
 * written as "s3.endpoint_url". The key "" is in every section.
 */
const char *kc_shared_file_get(const struct kc_shared_file *file, const char *kind,
                               const char *name, const char *key);
