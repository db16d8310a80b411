/* Files of further arguments: @FILE for gcc and clang, and --options-file for nvcc. */
#pragma once

#include <stdint.h>

#include "client/lib/base/words.h"

/* Zeroed is empty. */
struct kc_response_files {
    struct kc_words paths; /* absolute */
    uint64_t checksum;     /* of their texts */

    /* The text of each one that compilers may split otherwise than we do. */
    struct kc_buffer ambiguous;
};

void kc_response_files_deinit(struct kc_response_files *files);

/* Adds the words of such a file. False if the text is ambiguous. */
bool kc_response_file_split(struct kc_words *out, struct kc_span text);

/* Adds `argv`, with the words of each file in its place. Relative names start from `folder`. */
int kc_response_files_expand(struct kc_words *out, struct kc_response_files *files,
                             const struct kc_words *argv, const char *folder);
