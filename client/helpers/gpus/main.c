/*
 * kerncache-gpus writes the architectures of the visible GPUs, as "sm_80, sm_90", to the socket
 * that is its standard input. It is a program so that the caller's process stays free of CUDA.
 */
#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>

#include "client/lib/gpu/driver.h"
#include "common/base/buffer.h"
#include "common/cuda/arch.h"

#define TIMEOUT_S 120 /* a broken GPU can hang the driver */

struct found {
    unsigned archs[64];
    size_t count;
};

static void add(struct found *found, unsigned arch)
{
    for (size_t i = 0; i < found->count; i++)
        if (found->archs[i] == arch)
            return;
    if (arch && found->count < KC_COUNT(found->archs))
        found->archs[found->count++] = arch;
}

/* NVML is ten times as quick as the driver, but knows nothing of CUDA_VISIBLE_DEVICES. */
static unsigned ask_nvml(struct found *found)
{
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    if (!nvml)
        return 0;
    int (*init)(void) = dlsym(nvml, "nvmlInit_v2");
    int (*count_devices)(unsigned *) = dlsym(nvml, "nvmlDeviceGetCount_v2");
    int (*get_device)(unsigned, void **) = dlsym(nvml, "nvmlDeviceGetHandleByIndex_v2");
    int (*capability)(void *, int *, int *) = dlsym(nvml, "nvmlDeviceGetCudaComputeCapability");
    unsigned count;
    if (!init || !count_devices || !get_device || !capability || init() || count_devices(&count))
        return 0;
    for (unsigned i = 0; i < count; i++) {
        void *device;
        int major, minor;
        if (get_device(i, &device) || capability(device, &major, &minor))
            return 0;
        add(found, (unsigned)(10 * major + minor));
    }
    return count;
}

/* Only the driver knows its own order, and what a UUID or a MIG instance means. */
static void ask_driver(struct found *found)
{
    const struct kc_driver *driver = kc_driver_get(true);
    int count;
    *found = (struct found){0};
    if (!driver || driver->cuInit(0) || driver->cuDeviceGetCount(&count))
        return;
    for (int i = 0, device; i < count; i++)
        if (driver->cuDeviceGet(&device, i) == 0)
            add(found, kc_driver_arch(driver, device));
}

/* Whether the setting plainly leaves at least one of so many GPUs visible. */
static bool shows_any(const char *visible, unsigned count)
{
    return !visible || (isdigit((unsigned char)*visible) && strtoul(visible, NULL, 10) < count);
}

int main(void)
{
    alarm(TIMEOUT_S);
    struct found found = {0};
    unsigned count = ask_nvml(&found);
    if (count == 0 || found.count != 1 || !shows_any(getenv("CUDA_VISIBLE_DEVICES"), count))
        ask_driver(&found);

    KC_BUFFER(line);
    for (size_t i = 0; i < found.count; i++)
        kc_buffer_printf(&line, "%s%s", kc_arch_of(found.archs[i]).name,
                         i + 1 < found.count ? ", " : "\n");
    return write(STDIN_FILENO, kc_buffer_text(&line), line.size) < 0;
}
