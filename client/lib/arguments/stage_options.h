/* What running nvcc's stages takes from its options, besides the plan that nvcc itself prints. */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "client/lib/base/words.h"

/* Zeroed means that nvcc runs whole. It has no pointers, as it goes to another process. */
struct kc_stage_options {
    unsigned threads; /* how many stages nvcc itself would run at once */
    unsigned most;    /* how many can run at once */
    uint64_t seed;    /* for generated names */
    char source_name[NAME_MAX + 1];

    /* Of the depfile. */
    bool has_system_headers, has_phony_targets;
    char target[PATH_MAX]; /* or empty for the object */
};

/*
 * `argv` and `variables` are an nvcc command's. It sets `threads` in any case, and returns whether
 * the command is one whose stages we may run.
 */
bool kc_stage_options_find(struct kc_stage_options *out, const struct kc_words *argv,
                           const struct kc_words *variables);
