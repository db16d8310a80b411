/* What the daemon really has of the machine. */
#pragma once

#include <stdint.h>

struct kc_resources {
    uint64_t cores;
    uint64_t memory_bytes;
};

/* The machine's, cut down by the CPU affinity and by the limits of every enclosing cgroup. */
struct kc_resources kc_resources_measure(void);

/* Cuts down by the cgroups that `membership`, the text of /proc/self/cgroup, names under `root`. */
void kc_resources_apply_cgroups(struct kc_resources *resources, const char *membership,
                                const char *root);
