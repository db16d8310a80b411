/*
 * Stands in for libcuda with two GPUs. It runs nothing, but refuses a launch unless the function
 * was loaded into the current context since its last reset. Every kernel takes one pointer.
 */
#include <stddef.h>
#include <stdlib.h>

enum {
    INVALID_VALUE = 1,
    INVALID_HANDLE = 400,
    CONTEXT_IS_DESTROYED = 709,
};

/* A context is its id, which is 0 while it is destroyed. A module or function is a copy of that. */
typedef unsigned long long id;

static id contexts[2], last_id, modules[64];
static id *current, *previous;
int loads, launches[2];

int cuDevicePrimaryCtxRetain(id **context, int device)
{
    *context = &contexts[device];
    if (!**context)
        **context = ++last_id;
    return 0;
}

int cuDevicePrimaryCtxReset_v2(int device)
{
    contexts[device] = 0;
    return 0;
}

int cuCtxGetId(const id *context, id *out)
{
    *out = *context;
    return *out ? 0 : CONTEXT_IS_DESTROYED;
}

int cuCtxGetCurrent(id **context)
{
    *context = current;
    return 0;
}

int cuCtxSetCurrent(id *context)
{
    current = context;
    return 0;
}

int cuCtxGetDevice(int *device)
{
    *device = current == &contexts[1];
    return 0;
}

int cuCtxPushCurrent_v2(id *context)
{
    previous = current;
    current = context;
    return 0;
}

int cuCtxPopCurrent_v2(id **context)
{
    *context = current;
    current = previous;
    return 0;
}

int cuModuleLoadData(id **module)
{
    *module = &modules[loads++];
    return cuCtxGetId(current, *module);
}

int cuModuleGetFunction(id **function, id *module)
{
    *function = module;
    return *module == *current ? 0 : INVALID_HANDLE;
}

int cuFuncGetParamInfo(const id *function, size_t index, size_t *offset, size_t *size)
{
    *offset = 0;
    *size = sizeof(function);
    return index == 0 ? 0 : INVALID_VALUE;
}

int cuLaunchKernel(const id *function)
{
    if (*function != *current)
        return INVALID_HANDLE;
    launches[current - contexts]++;
    return 0;
}

#define NOTHING_TO_DO(name)                                                                        \
    int name(void)                                                                                 \
    {                                                                                              \
        return 0;                                                                                  \
    }
NOTHING_TO_DO(cuInit)
NOTHING_TO_DO(cuGetErrorString)

#define FORBIDDEN(name)                                                                            \
    int name(void)                                                                                 \
    {                                                                                              \
        abort();                                                                                   \
    }
FORBIDDEN(cuDriverGetVersion)
FORBIDDEN(cuGetErrorName)
FORBIDDEN(cuDeviceGetCount)
FORBIDDEN(cuDeviceGet)
FORBIDDEN(cuDeviceGetAttribute)
FORBIDDEN(cuFuncGetAttribute)
FORBIDDEN(cuFuncSetAttribute)
