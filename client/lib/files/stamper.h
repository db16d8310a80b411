/*
 * Stamps a run of paths as kc_stamp_path() would, but walks to a folder once and not for each file
 * in it, and lets an absent folder answer for all below it. It serves one run: what it knows of a
 * folder is as old as its first look. Zeroed is ready.
 */
#pragma once

#include "common/base/map.h"
#include "common/fs/stamp.h"

struct kc_stamper {
    struct kc_map folders;
    struct kc_stamper_folder *open[16]; /* few, as the descriptors are the caller's to spend */
    size_t opened;
};

void kc_stamper_deinit(struct kc_stamper *stamper);
int kc_stamper_stamp(struct kc_stamper *stamper, struct kc_stamp *out, const char *path);
