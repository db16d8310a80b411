/*
 * Which files a command will write, going by its words. The engine caches it only if it is then
 * seen to write just those, so a wrong guess costs the caching alone.
 */
#pragma once

#include "client/lib/base/words.h"

/* Zeroed is empty. */
struct kc_outputs {
    struct kc_words paths; /* as the compiler spells them: its products, then their depfiles */
    size_t products;
    const char *suffix; /* the usual one of such a product, as ".o" */
    bool links;
    bool is_header;  /* a precompiled one */
    bool holds_name; /* a product or a depfile has the value of -o in it */

    /* The words with the values of -o and -MF, or 0. */
    size_t output_index, depfile_index;
};

void kc_outputs_deinit(struct kc_outputs *outputs);

/* `argv` has its response files expanded. There are no paths if it has no input. */
void kc_outputs_find(struct kc_outputs *out, const struct kc_words *argv, bool is_nvcc);

/* Of the product that an option asks for, as ".o" for -c. NULL for a link. */
const char *kc_outputs_find_suffix(const struct kc_words *argv);

/* The option with which a command does something else than write its outputs, or NULL. */
const char *kc_outputs_find_other_effect(const struct kc_words *argv);
