/* A package's commands all read its headers, so a manifest has each long text once, in "texts". */
#pragma once

#include <jansson.h>

/* Moves the long texts of a command's "written" there, and leaves their names under "shared". */
int kc_texts_share(json_t *manifest, const json_t *entry);

/* Adds the texts of `additions`, and sorts them all. */
int kc_texts_merge(json_t *manifest, const json_t *additions);

/* The text of an item of "written", or NULL. `texts` may be NULL. */
const json_t *kc_texts_find(const json_t *texts, const json_t *file);
