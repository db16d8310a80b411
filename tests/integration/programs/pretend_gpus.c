/*
 * Stands in for libcuda and NVML, to show the library machines that no test has. PRETEND_GPUS lists
 * architectures in the bus's order, as "80 90"; the driver numbers them backwards, as it may.
 * PRETEND_CONTEXT is the device of the current context, PRETEND_DRIVER the CUDA version, and
 * PRETEND_MODEL the name of every GPU.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_GPUS = 8,
    NO_DEVICE = 100,
    INVALID_CONTEXT = 201,
    CAPABILITY_MAJOR = 75,
};

static int number_in(const char *variable, int otherwise)
{
    const char *value = getenv(variable);
    return value ? (int)strtol(value, NULL, 10) : otherwise;
}

static int list_gpus(int archs[MOST_GPUS])
{
    int count = 0;
    for (char *at = getenv("PRETEND_GPUS"); at && *at && count < MOST_GPUS;)
        archs[count++] = (int)strtol(at, &at, 10);
    return count;
}

/* An index counts in the driver's order, and GPU-n or MIG-n in the bus's. */
static int list_visible(int archs[MOST_GPUS])
{
    int all[MOST_GPUS], total = list_gpus(all), count = 0;
    const char *at = getenv("CUDA_VISIBLE_DEVICES");
    for (at = at ? at : "0,1,2,3,4,5,6,7"; *at && count < MOST_GPUS; at += *at == ',') {
        int by_uuid = strncmp(at, "GPU-", 4) == 0 || strncmp(at, "MIG-", 4) == 0;
        int index = at[by_uuid ? 4 : 0] - '0';
        if (index < 0 || index >= total)
            break;
        archs[count++] = all[by_uuid ? index : total - 1 - index];
        at += strcspn(at, ",");
    }
    return count;
}

int nvmlInit_v2(void)
{
    return number_in("PRETEND_NVML_ERROR", 0);
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = (unsigned)list_gpus((int[MOST_GPUS]){0});
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device)
{
    static int archs[MOST_GPUS];
    list_gpus(archs);
    *device = &archs[index];
    return 0;
}

int nvmlDeviceGetCudaComputeCapability(const int *arch, int *major, int *minor)
{
    *major = *arch / 10;
    *minor = *arch % 10;
    return 0;
}

int cuDriverGetVersion(int *version)
{
    *version = number_in("PRETEND_DRIVER", 99000);
    return 0;
}

int cuDeviceGetCount(int *count)
{
    *count = list_visible((int[MOST_GPUS]){0});
    return 0;
}

/* After it a process could not fork and use CUDA, so only the helper may call it. */
int cuInit(void)
{
    extern char *program_invocation_short_name;
    if (strcmp(program_invocation_short_name, "kerncache-gpus") != 0)
        abort();
    return list_visible((int[MOST_GPUS]){0}) > 0 ? 0 : NO_DEVICE;
}

int cuDeviceGet(int *device, int index)
{
    *device = index;
    return 0;
}

int cuDeviceGetName(char *name, int size, int device)
{
    const char *model = getenv("PRETEND_MODEL");
    (void)device;
    return snprintf(name, (size_t)size, "%s", model ? model : "A GPU") < 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    int archs[MOST_GPUS] = {0};
    list_visible(archs);
    *value = attribute == CAPABILITY_MAJOR ? archs[device] / 10 : archs[device] % 10;
    return 0;
}

int cuCtxGetDevice(int *device)
{
    *device = number_in("PRETEND_CONTEXT", -1);
    return *device < 0 ? INVALID_CONTEXT : 0;
}

/* Finding the architecture has no business with these. */
#define FORBIDDEN(name)                                                                            \
    int name(void)                                                                                 \
    {                                                                                              \
        abort();                                                                                   \
    }
FORBIDDEN(cuDevicePrimaryCtxRetain)
FORBIDDEN(cuCtxGetCurrent)
FORBIDDEN(cuCtxSetCurrent)
FORBIDDEN(cuGetErrorName)
FORBIDDEN(cuModuleLoadData)
FORBIDDEN(cuModuleGetFunction)
FORBIDDEN(cuGetErrorString)
FORBIDDEN(cuCtxPushCurrent_v2)
FORBIDDEN(cuCtxPopCurrent_v2)
FORBIDDEN(cuFuncGetAttribute)
FORBIDDEN(cuFuncSetAttribute)
FORBIDDEN(cuLaunchKernel)
