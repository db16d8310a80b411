#include "client/lib/gpu/driver.h"

#include <dlfcn.h>
#include <stdatomic.h>

#include "common/base/cleanup.h"

enum {
    COMPUTE_CAPABILITY_MAJOR = 75,
    COMPUTE_CAPABILITY_MINOR = 76
};

#define BIND(member, name) (driver->member = (__typeof__(driver->member))dlsym(library, name))

static bool bind_all(struct kc_driver *driver, void *library)
{
    BIND(context_id, "cuCtxGetId");
    return BIND(init, "cuInit") && BIND(version, "cuDriverGetVersion") &&
           BIND(error_name, "cuGetErrorName") && BIND(device_count, "cuDeviceGetCount") &&
           BIND(device, "cuDeviceGet") && BIND(attribute, "cuDeviceGetAttribute") &&
           BIND(retain_primary_context, "cuDevicePrimaryCtxRetain") &&
           BIND(current_context, "cuCtxGetCurrent") && BIND(set_context, "cuCtxSetCurrent") &&
           BIND(context_device, "cuCtxGetDevice") && BIND(load_module, "cuModuleLoadData") &&
           BIND(module_function, "cuModuleGetFunction");
}

const struct kc_driver *kc_driver_get(bool may_load)
{
    static _Atomic(struct kc_driver *) bound;
    static atomic_bool missing; /* looking for it walks the library path */
    if (bound || missing)
        return bound;

    void *library = dlopen("libcuda.so.1", RTLD_LAZY | (may_load ? 0 : RTLD_NOLOAD));
    KC_CLEANUP(kc_freep) struct kc_driver *driver = library ? malloc(sizeof(*driver)) : NULL;
    if (!driver || !bind_all(driver, library)) {
        missing = may_load && !library;
        return NULL;
    }
    if (atomic_compare_exchange_strong(&bound, &(struct kc_driver *){NULL}, driver))
        driver = NULL;
    return bound;
}

unsigned kc_driver_arch(const struct kc_driver *driver, int device)
{
    int major, minor;
    if (driver->attribute(&major, COMPUTE_CAPABILITY_MAJOR, device) != 0 ||
        driver->attribute(&minor, COMPUTE_CAPABILITY_MINOR, device) != 0)
        return 0;
    return (unsigned)(10 * major + minor);
}
