/* The options that keep a compiler from repeating a hit, and those that let it. */
#pragma once

#include "client/lib/base/words.h"

/* Why a command need not give the same bytes twice, or NULL. `options` are split at "=". */
const char *kc_options_find_excuse(const struct kc_words *options, bool is_nvcc, bool has_gcc);

/*
 * Adds options by which a compiler names the first builder's folders in the place of its own. Both
 * are a KC_FOLDERS_PART. False if they cannot be paired, or cannot be put into an option.
 */
bool kc_options_map_folders(struct kc_words *out, struct kc_span own, struct kc_span first,
                            bool is_nvcc);
