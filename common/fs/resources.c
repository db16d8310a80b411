#include "common/fs/resources.h"

#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/fs/paths.h"
#include "common/fs/text_file.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define NO_LIMIT (UINT64_C(1) << 62) /* version 1 of cgroups gives a number above this */

/* The number at `position` in a file. 0 where there is none, which includes "max" and "-1". */
static uint64_t read_limit(const char *folder, const char *name, int position)
{
    KC_BUFFER(text);
    char *at = (char *)kc_text_file_read(&text, folder, name);
    long long limit = 0;
    for (int i = 0; i <= position; i++)
        limit = strtoll(at, &at, 10);
    return (uint64_t)KC_MAX(limit, 0);
}

static uint64_t read_memory_limit(const char *folder)
{
    static const char *const names[] = {"memory.max", "memory.high", "memory.limit_in_bytes"};
    uint64_t least = NO_LIMIT;
    for (size_t i = 0; i < KC_COUNT(names); i++) {
        uint64_t bytes = read_limit(folder, names[i], 0);
        if (bytes > 0)
            least = KC_MIN(least, bytes);
    }
    return least;
}

/* Visits the cgroups that may have this controller, the innermost first. */
static void each_cgroup(const char *membership, const char *root, const char *controller,
                        void (*visit)(void *context, const char *folder), void *context)
{
    KC_CLEANUP(kc_freep) char *lines = strdup(membership);
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        /* "ID:CONTROLLERS:PATH", where the controllers name the mount, and version 2 has none. */
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (!line || (*controllers && !strstr(controllers, controller)))
            continue;
        KC_BUFFER(folder);
        kc_buffer_printf(&folder, "%s/%s%s", root, controllers, line);
        for (; folder.size > strlen(root);
             kc_buffer_truncate(&folder, kc_path_folder_size(folder.data)))
            visit(context, folder.data);
    }
}

static void apply_quota(struct kc_resources *resources, uint64_t quota, uint64_t period)
{
    if (quota > 0 && period > 0)
        resources->cores = KC_MIN(resources->cores, (quota + period - 1) / period);
}

static void apply_cpu(void *resources, const char *folder)
{
    apply_quota(resources, read_limit(folder, "cpu.max", 0), read_limit(folder, "cpu.max", 1));
    apply_quota(resources, read_limit(folder, "cpu.cfs_quota_us", 0),
                read_limit(folder, "cpu.cfs_period_us", 0));
}

static void apply_memory(void *context, const char *folder)
{
    struct kc_memory *memory = context;
    uint64_t limit = read_memory_limit(folder);
    struct stat status;
    if (limit == NO_LIMIT || stat(folder, &status) < 0)
        return;
    /* Of equal limits the outer one, which Slurm's steps share, is reached first. */
    if (limit <= memory->limit_bytes) {
        memory->cgroup = status.st_ino;
        memory->limit_bytes = limit;
    }
    KC_BUFFER(text);
    const char *usage = kc_text_file_read(&text, folder, "memory.stat");
    bool is_version_1 = *kc_text_file_value(usage, "total_rss ");
    uint64_t used = kc_text_file_number(usage, is_version_1 ? "total_rss " : "anon ") +
                    kc_text_file_number(usage, is_version_1 ? "total_shmem " : "shmem ");
    memory->free_bytes = KC_MIN(memory->free_bytes, limit - KC_MIN(used, limit));
}

void kc_memory_apply_cgroups(struct kc_memory *memory, const char *membership, const char *root)
{
    each_cgroup(membership, root, "memory", apply_memory, memory);
}

struct kc_memory kc_memory_measure(void)
{
    KC_BUFFER(text);
    const char *node = kc_text_file_read(&text, "/proc", "meminfo");
    struct kc_memory memory = {.limit_bytes = kc_text_file_number(node, "MemTotal:") << 10,
                               .free_bytes = kc_text_file_number(node, "MemAvailable:") << 10};
    kc_memory_apply_cgroups(&memory, kc_text_file_read(&text, "/proc/self", "cgroup"), CGROUP_ROOT);
    return memory;
}

uint64_t kc_memory_count_kills(void)
{
    KC_BUFFER(text);
    return kc_text_file_number(kc_text_file_read(&text, "/proc", "vmstat"), "oom_kill ");
}

void kc_resources_apply_cgroups(struct kc_resources *resources, const char *membership,
                                const char *root)
{
    each_cgroup(membership, root, "cpu", apply_cpu, resources);
    struct kc_memory memory = {.limit_bytes = resources->memory_bytes};
    kc_memory_apply_cgroups(&memory, membership, root);
    resources->memory_bytes = memory.limit_bytes;
}

struct kc_resources kc_resources_measure(void)
{
    struct kc_resources resources = {.memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) *
                                                     (uint64_t)sysconf(_SC_PAGESIZE)};
    cpu_set_t allowed;
    resources.cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                          ? (uint64_t)CPU_COUNT(&allowed)
                          : (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    KC_BUFFER(text);
    kc_resources_apply_cgroups(&resources, kc_text_file_read(&text, "/proc/self", "cgroup"),
                               CGROUP_ROOT);
    return resources;
}

/* The numbers in a core's line of /proc/stat. */
enum {
    STAT_CORE,
    STAT_IDLE = 4,
    STAT_WAITING_FOR_DISK,
    STAT_COUNT,
};

uint64_t kc_resources_idle_ms(void)
{
    cpu_set_t allowed;
    FILE *file = sched_getaffinity(0, sizeof(allowed), &allowed) ? NULL : fopen("/proc/stat", "re");
    if (!file)
        return 0;
    uint64_t ticks = 0;
    for (char line[512]; fgets(line, sizeof(line), file) && kc_text_after(line, "cpu");) {
        uint64_t numbers[STAT_COUNT];
        char *at = line + strlen("cpu");
        bool is_of_one_core = *at != ' ';
        for (size_t i = 0; i < STAT_COUNT; i++)
            numbers[i] = strtoull(at, &at, 10);
        if (is_of_one_core && CPU_ISSET(numbers[STAT_CORE], &allowed))
            ticks += numbers[STAT_IDLE] + numbers[STAT_WAITING_FOR_DISK];
    }
    fclose(file);
    return ticks * KC_SECOND_MS / (uint64_t)sysconf(_SC_CLK_TCK);
}
