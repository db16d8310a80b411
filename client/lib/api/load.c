/* From a request to a kernel in the current CUDA context. */
#include "client/lib/api/compile.h"
#include "client/lib/base/process.h"
#include "client/lib/core/result.h"
#include "client/lib/gpu/driver.h"
#include "common/base/error.h"

/* A context's id is never used again, so a module that died with its context is never found. */
struct module {
    struct module_key {
        unsigned long long context_id;
        char digest[64];
    } key;
    void *handle;
};

static struct kc_map modules;

static int check(const struct kc_driver *driver, int result, const char *action)
{
    const char *name = NULL;
    if (result == 0)
        return 0;
    driver->cuGetErrorName(result, &name);
    return kc_fail(KC_ECUDA, "cannot %s: %s (%d)", action, name ? name : "unknown error", result);
}

static int ensure_context(const struct kc_driver *driver, void **context)
{
    if (driver->cuCtxGetCurrent(context) == 0 && *context)
        return 0;
    int device;
    int rc = check(driver, driver->cuInit(0), "initialise CUDA");
    if (rc == 0)
        rc = check(driver, driver->cuDeviceGet(&device, 0), "find a GPU");
    if (rc == 0)
        rc =
            check(driver, driver->cuDevicePrimaryCtxRetain(context, device), "make a CUDA context");
    return rc < 0 ? rc
                  : check(driver, driver->cuCtxSetCurrent(*context), "make a CUDA context current");
}

static void *find_module(const struct module_key *key)
{
    kc_process_lock();
    struct module *module = kc_map_get(&modules, KC_SPAN_OF(*key));
    kc_process_unlock();
    return module ? module->handle : NULL;
}

/* Where two threads loaded it at once, both go on with the first. */
static void *keep_module(const struct module_key *key, void *handle)
{
    struct module *added = malloc(sizeof(*added));
    if (!added)
        return handle;
    *added = (struct module){*key, handle};
    kc_process_lock();
    struct module *module = kc_map_get(&modules, KC_SPAN_OF(*key));
    if (module || kc_map_put(&modules, KC_SPAN_OF(added->key), added) < 0)
        free(added);
    kc_process_unlock();
    return module ? module->handle : handle;
}

static int load_module(const struct kc_driver *driver, void *context,
                       const struct kc_result *result, void **out)
{
    struct module_key key = {0};
    const char *digest = kc_result_digest(result);
    bool reusable =
        *digest && driver->cuCtxGetId && driver->cuCtxGetId(context, &key.context_id) == 0;
    if (reusable) {
        memcpy(key.digest, digest, sizeof(key.digest));
        if ((*out = find_module(&key)))
            return 0;
    }

    int rc =
        check(driver, driver->cuModuleLoadData(out, kc_result_code(result, NULL)), "load the code");
    int device;
    if (rc < 0 && driver->cuCtxGetDevice(&device) == 0)
        return kc_fail(rc, "%s; it was built for %s by %s, and the GPU is %s", kc_error_message(),
                       kc_result_arch(result), kc_result_toolchain(result),
                       kc_arch_of(kc_driver_arch(driver, device)).name);
    if (rc == 0 && reusable)
        *out = keep_module(&key, *out);
    return rc;
}

int kc_load_function(const struct kc_request *request, const char *name,
                     struct CUfunc_st **function, struct kc_result **result)
{
    if (!name || !*name || request->output == KC_OUTPUT_LTOIR)
        return kc_fail(KC_EINVAL, "loading a kernel takes its name, and a cubin or PTX");
    const struct kc_driver *driver = NULL;
    void *context = NULL, *module = NULL, *kernel = NULL;
    KC_CLEANUP(kc_result_freep) struct kc_result *built = NULL;
    int rc = kc_driver_open(&driver);
    if (rc == 0)
        rc = ensure_context(driver, &context);
    if (rc == 0)
        rc = kc_compile_with_name(request, name, &built);
    if (rc == 0)
        rc = load_module(driver, context, built, &module);
    if (rc < 0)
        return rc;
    const char *symbol = kc_result_lowered_name(built, name);
    rc = check(driver, driver->cuModuleGetFunction(&kernel, module, symbol ? symbol : name),
               "find the kernel");
    if (rc < 0)
        return kc_fail(rc, "%s: %s", name, kc_error_message());
    *function = kernel;
    if (result)
        *result = KC_TAKE(built);
    return 0;
}
