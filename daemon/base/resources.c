#include "daemon/base/resources.h"

#include <fcntl.h>
#include <uv.h>

#include "common/base/buffer.h"
#include "common/fs/paths.h"

#define LONGEST_FILE (64 << 10)

static void read_text(struct kc_buffer *text, const char *folder, const char *name)
{
    KC_BUFFER(path);
    kc_buffer_printf(&path, "%s/%s", folder, name);
    KC_CLEANUP(kc_closep) int fd = open(kc_buffer_text(&path), O_RDONLY | O_CLOEXEC);
    if (fd < 0 || kc_buffer_read(text, fd, LONGEST_FILE) < 0)
        kc_buffer_deinit(text);
}

/* The number at `position` in a file. 0 where there is none, which includes "max" and "-1". */
static uint64_t read_limit(const char *folder, const char *name, int position)
{
    KC_BUFFER(text);
    read_text(&text, folder, name);
    char *at = (char *)kc_buffer_text(&text);
    long long limit = 0;
    for (int i = 0; i <= position; i++)
        limit = strtoll(at, &at, 10);
    return (uint64_t)KC_MAX(limit, 0);
}

static void apply_quota(struct kc_resources *resources, uint64_t quota, uint64_t period)
{
    if (quota > 0 && period > 0)
        resources->cores = KC_MIN(resources->cores, (quota + period - 1) / period);
}

static void apply_memory(struct kc_resources *resources, uint64_t bytes)
{
    if (bytes > 0)
        resources->memory_bytes = KC_MIN(resources->memory_bytes, bytes);
}

static void apply_folder(struct kc_resources *resources, const char *folder)
{
    apply_quota(resources, read_limit(folder, "cpu.max", 0), read_limit(folder, "cpu.max", 1));
    apply_memory(resources, read_limit(folder, "memory.max", 0));
    apply_memory(resources, read_limit(folder, "memory.high", 0));

    /* Version 1 of cgroups. */
    apply_quota(resources, read_limit(folder, "cpu.cfs_quota_us", 0),
                read_limit(folder, "cpu.cfs_period_us", 0));
    apply_memory(resources, read_limit(folder, "memory.limit_in_bytes", 0));
}

void kc_resources_apply_cgroups(struct kc_resources *resources, const char *membership,
                                const char *root)
{
    KC_CLEANUP(kc_freep) char *lines = strdup(membership);
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        /* "ID:CONTROLLERS:PATH", where the controllers name the mount, and version 2 has none. */
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (!line)
            continue;
        KC_BUFFER(folder);
        kc_buffer_printf(&folder, "%s/%s%s", root, controllers, line);
        for (; folder.size > strlen(root);
             kc_buffer_truncate(&folder, kc_path_folder_size(folder.data)))
            apply_folder(resources, folder.data);
    }
}

struct kc_resources kc_resources_measure(void)
{
    struct kc_resources resources = {.memory_bytes = uv_get_total_memory()};
    cpu_set_t allowed;
    resources.cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                          ? (uint64_t)CPU_COUNT(&allowed)
                          : (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    KC_BUFFER(membership);
    read_text(&membership, "/proc/self", "cgroup");
    kc_resources_apply_cgroups(&resources, kc_buffer_text(&membership), "/sys/fs/cgroup");
    return resources;
}
