/*
 * One precompiled header for many sources, for a header such as torch/extension.h that is most of
 * the work in each. It takes some 800 MB and suits one compiler binary, so it stays in a file on
 * the node. Its entry only names that file, and has it in its trace: a file that is gone or damaged
 * is a miss.
 */
#pragma once

#include "client/lib/command/command.h"
#include "client/lib/command/scratch.h"
#include "kerncache.h"

#define KC_PRECOMPILE_PROGRAM "kerncache-precompile"

/* Zeroed is none. */
struct kc_precompiled {
    const char *header; /* as sources include it */
    struct kc_buffer home;
    struct kc_command command; /* without input and output */
    bool is_missing;           /* it would have served, had it been built */
};

void kc_precompiled_deinit(struct kc_precompiled *precompiled);

/*
 * If `command` can use the header, and it is in `local_folder`, adds the options that offer it to
 * gcc. What went into it then joins the lease's trace. Failures only cost the use.
 */
void kc_precompiled_offer(struct kc_precompiled *precompiled, struct kc_words *options,
                          const char *header, const char *local_folder,
                          const struct kc_command *command, struct kc_lease *lease,
                          const struct kc_scratch *scratch);

/* If it was missing, starts KC_PRECOMPILE_PROGRAM, which may outlive this process. */
void kc_precompiled_build_later(const struct kc_precompiled *precompiled);

/* The work of that program, given its arguments. */
int kc_precompiled_build(const char *const *arguments);
