/* What this process really has of the machine. */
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

/* How long the cores that this process may use have been idle, in all, in steps of 10 ms. Or 0. */
uint64_t kc_resources_idle_ms(void);

struct kc_memory {
    /* The inode of the cgroup with the lowest limit, which is the same in a container. Or 0. */
    uint64_t cgroup;
    uint64_t limit_bytes;
    uint64_t free_bytes; /* the least under any limit. The page cache counts as free */
};

/* As those two, for the memory alone. Without /proc its limit is 0. */
struct kc_memory kc_memory_measure(void);
void kc_memory_apply_cgroups(struct kc_memory *memory, const char *membership, const char *root);

/* How many processes the kernel has killed for lack of memory, in any cgroup. */
uint64_t kc_memory_count_kills(void);
