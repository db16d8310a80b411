/*
 * A library or a program made of several sources. Each object is an entry, so that an edit rebuilds
 * one. The whole is another, whose trace is the union of theirs and the linker's, so that a hit is
 * one lookup that checks each path once. kc_recipe_new() of all the commands gives its request.
 */
#pragma once

#include "client/lib/command/cached.h"

/* Zeroed is empty. */
struct kc_target {
    struct kc_buffer code;
    struct kc_buffer objects; /* PART fields */
    struct kc_buffer log;
    char declined[KC_REASON_BYTES]; /* if not empty, nothing else is filled in */
};

void kc_target_deinit(struct kc_target *target);

/*
 * Runs all but the last command, `jobs` at a time, and then the last on their outputs. The parent
 * in `options` is the target's lease, which the caller hands in. A failure is KC_EBUILD.
 */
int kc_target_build(struct kc_target *out, const struct kc_command *commands, size_t count,
                    size_t jobs, const struct kc_cache_options *options);
