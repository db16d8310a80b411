/* Turns file infos into the findings of a trace, numbering the files in the order of appearance. */
#pragma once

#include "daemon/cache/trace.h"
#include "daemon/lookup/client_files.h"

/* Zeroed is the start of a trace. */
struct kc_numbering {
    struct kc_map files;
    struct kc_map numbers; /* the same files, for kc_numbering_follow() */
};

void kc_numbering_deinit(struct kc_numbering *numbering);

/* The file info must be complete. */
int kc_numbering_find(struct kc_numbering *numbering, const struct kc_file_info *info,
                      struct kc_finding *out);

/* The same for a trace with gaps. A new file gets `number`, unless another file has that. */
int kc_numbering_follow(struct kc_numbering *numbering, const struct kc_file_info *info,
                        uint32_t number, struct kc_finding *out);

bool kc_numbering_has(const struct kc_numbering *numbering, const struct kc_file_info *info);
