/* Adding to a manifest, so that a job that is recorded again changes only what is new. */
#pragma once

#include <jansson.h>

/* Appends the entries of `additions` that are new, and completes those that are not. */
int kc_manifest_merge(json_t *manifest, const json_t *additions);

/* Orders each list by its contents, which makes the file independent of the ranks' timing. */
int kc_manifest_sort(json_t *manifest);
