/* Turns file infos into the findings of a trace, numbering the files in the order of appearance. */
#pragma once

#include "daemon/cache/trace.h"
#include "daemon/lookup/client_files.h"

/* Zeroed is the start of a trace. */
struct kc_numbering {
    struct kc_map files;
};

void kc_numbering_deinit(struct kc_numbering *numbering);

/* The file info must be complete. */
int kc_numbering_find(struct kc_numbering *numbering, const struct kc_file_info *info,
                      struct kc_finding *out);

bool kc_numbering_has(const struct kc_numbering *numbering, const struct kc_file_info *info);
