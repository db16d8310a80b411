/* load NAME FILE: from source to CUfunction, in a process that has its context. */
#include <dlfcn.h>

#include "client/lib/gpu/driver.h"
#include "tests/bench/driver/bench.h"

#define ROUNDS 200

void time_load(char **arguments)
{
    const struct kc_driver *driver = kc_driver_get(true);
    void *context;
    check(!driver || driver->cuInit(0) || driver->cuDevicePrimaryCtxRetain(&context, 0) ||
                  driver->cuCtxSetCurrent(context)
              ? -1
              : 0);
    int (*unload)(void *) = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuModuleUnload");

    const char *name = arguments[0];
    struct CUfunc_st *function;
    struct kc_result *result;
    double started_us = now_us();
    struct kc_request *request = request_for(arguments + 1);
    check(kc_load_function(request, name, &function, &result));
    double first_us = now_us() - started_us;

    double later[ROUNDS], floors[ROUNDS];
    for (size_t i = 0; i < ROUNDS; i++) {
        started_us = now_us();
        check(kc_load_function(request, name, &function, NULL));
        later[i] = now_us() - started_us;
    }
    for (size_t i = 0; i < ROUNDS; i++) {
        void *module, *kernel;
        started_us = now_us();
        check(-driver->cuModuleLoadData(&module, kc_result_code(result, NULL)));
        check(-driver->cuModuleGetFunction(&kernel, module, kc_result_lowered_name(result, name)));
        floors[i] = now_us() - started_us;
        unload(module);
    }
    printf("{\"first\": %f, \"later\": %f, \"floor\": %f, \"outcome\": %d}\n", first_us,
           median(later, ROUNDS), median(floors, ROUNDS), kc_result_outcome(result));
    kc_result_free(result);
    kc_request_free(request);
}
