/* What was at each path when a build by the caller looked, to tell whether it changed meanwhile. */
#pragma once

#include "common/base/map.h"
#include "common/fs/stamp.h"

struct kc_note {
    struct kc_stamp stamp;
    uint64_t checksum; /* of a file too new for its stamp to show a change */
    char fixed_path[];
};

/* Zeroed is empty. */
struct kc_notes {
    struct kc_map by_path;
    struct kc_buffer paths; /* PATH fields, in the order of the first look */
};

void kc_notes_deinit(struct kc_notes *notes);

/* Does nothing for a path that is noted already. */
int kc_notes_add(struct kc_notes *notes, const char *fixed_path, const char *real_path);
