/* Whether a part of a hit is what a second build gave, and if not, whether it had to be. */
#pragma once

#include "common/base/span.h"

enum kc_likeness {
    KC_LIKENESS_SAME,       /* but for the process id in the names of nvcc's temporary files */
    KC_LIKENESS_DEBUG_INFO, /* all else is the same, and this may differ */
    KC_LIKENESS_FOLDERS,    /* it names a folder that the first builder had elsewhere */
    KC_LIKENESS_SYMBOLS,    /* nvcc has generated other names */
    KC_LIKENESS_DIFFERENT,
};

struct kc_comparison {
    struct kc_span hit, fresh;
    struct kc_span hit_folders, fresh_folders; /* each build's KC_FOLDERS_PART, or NULL data */
    bool is_confined; /* NVRTC built it in a worker, which sees no folder and no time */
};

enum kc_likeness kc_compare(const struct kc_comparison *comparison);

/* Visits the paths of a KC_FOLDERS_PART. */
#define KC_PATHS_EACH(path, part)                                                                  \
    for (const char *path = (part).data; (path) && (path) < (part).data + (part).size;             \
         (path) += strlen(path) + 1)
