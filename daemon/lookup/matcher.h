/* Turns sightings into the findings of a trace, numbering the files in the order of appearance. */
#pragma once

#include "daemon/cache/trace.h"
#include "daemon/lookup/client_files.h"

/* Zeroed is the start of a trace. */
struct kc_numbering {
    struct kc_map files;
};

void kc_numbering_deinit(struct kc_numbering *numbering);

/* The sighting must be complete. */
int kc_numbering_find(struct kc_numbering *numbering, const struct kc_sighting *sighting,
                      struct kc_finding *out);
