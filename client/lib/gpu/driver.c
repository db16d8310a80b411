#include "client/lib/gpu/driver.h"

#include <dlfcn.h>
#include <stdatomic.h>

#include "common/base/error.h"

enum {
    COMPUTE_CAPABILITY_MAJOR = 75,
    COMPUTE_CAPABILITY_MINOR = 76
};

static _Atomic(struct kc_driver *) bound;

static bool bind_all(struct kc_driver *driver, void *library)
{
#define BIND(name) (driver->name = dlsym(library, #name))
#define AND_BIND(name, ...) &&BIND(name) // NOLINT(bugprone-macro-parentheses)
    BIND(cuCtxGetId);
    BIND(cuFuncGetParamInfo);
    return true KC_DRIVER_CALLS(AND_BIND);
}

/* Threads may race here, and the first one's table stays. On failure, see dlerror(). */
static bool load(int flags)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | flags);
    KC_CLEANUP(kc_freep) struct kc_driver *driver = library ? malloc(sizeof(*driver)) : NULL;
    if (driver && bind_all(driver, library) &&
        atomic_compare_exchange_strong(&bound, &(struct kc_driver *){NULL}, driver))
        driver = NULL;
    return bound;
}

const struct kc_driver *kc_driver_get(bool may_load)
{
    static atomic_bool missing; /* remembered, since looking for it walks the library path */
    if (!bound && !missing && !load(may_load ? 0 : RTLD_NOLOAD) && may_load)
        missing = true;
    return bound;
}

int kc_driver_open(const struct kc_driver **out)
{
    if (!bound && !load(0)) {
        const char *reason = dlerror();
        return kc_fail(KC_ECUDA, "cannot open the CUDA driver: %s",
                       reason ? reason : "out of memory");
    }
    *out = bound;
    return 0;
}

unsigned kc_driver_arch(const struct kc_driver *driver, int device)
{
    int major, minor;
    if (driver->cuDeviceGetAttribute(&major, COMPUTE_CAPABILITY_MAJOR, device) != 0 ||
        driver->cuDeviceGetAttribute(&minor, COMPUTE_CAPABILITY_MINOR, device) != 0)
        return 0;
    return (unsigned)(10 * major + minor);
}
