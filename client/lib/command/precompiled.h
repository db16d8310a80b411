/*
 * One precompiled header for many sources, for a header such as torch/extension.h that is most of
 * the work in each. It takes some 800 MB and suits one compiler binary, so it stays in a file on
 * the node. Its entry only names that file, and has it in its trace: a file that is gone or damaged
 * is a miss.
 */
#pragma once

#include "client/lib/command/execute.h"
#include "client/lib/command/precompiler.h"

/* One source's use of it. Zeroed is none. */
struct kc_precompiled {
    struct kc_header_command header_command;
    struct kc_words options; /* those that offer it to gcc, if it was found */
    bool is_missing;         /* it would have served, had it been built */
};

void kc_precompiled_deinit(struct kc_precompiled *precompiled);

/*
 * Looks for the header that suits an execution under a lease. What went into it then joins the
 * lease's trace. Failures only cost the use.
 */
void kc_precompiled_find(struct kc_precompiled *out, struct kc_precompiler *precompiler,
                         const struct kc_execution *execution);
