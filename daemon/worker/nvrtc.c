#include "daemon/worker/nvrtc.h"

#include <dlfcn.h>
#include <stdio.h>

#include "common/base/error.h"
#include "common/fs/paths.h"
#include "common/fs/stamp.h"
#include "common/wire/wire.h"
#include "daemon/worker/files.h"

#define MOST_ARCHS 256

#define BIND(handle, pointer, name) ((*(void **)&(pointer) = dlsym(handle, name)) != NULL)

static bool bind_output(void *handle, struct kc_nvrtc_output *output, const char *name)
{
    char size_name[64];
    snprintf(size_name, sizeof(size_name), "%sSize", name);
    return BIND(handle, output->size, size_name) && BIND(handle, output->get, name);
}

static bool bind_functions(struct kc_nvrtc *nvrtc, void *handle)
{
    if (!bind_output(handle, &nvrtc->outputs[KC_OUTPUT_LTOIR], "nvrtcGetLTOIR"))
        bind_output(handle, &nvrtc->outputs[KC_OUTPUT_LTOIR], "nvrtcGetNVVM");
    (void)BIND(handle, nvrtc->set_pch_heap_size, "nvrtcSetPCHHeapSize");
    return BIND(handle, nvrtc->error_string, "nvrtcGetErrorString") &&
           BIND(handle, nvrtc->create, "nvrtcCreateProgram") &&
           BIND(handle, nvrtc->destroy, "nvrtcDestroyProgram") &&
           BIND(handle, nvrtc->add_expression, "nvrtcAddNameExpression") &&
           BIND(handle, nvrtc->compile, "nvrtcCompileProgram") &&
           BIND(handle, nvrtc->lowered_name, "nvrtcGetLoweredName") &&
           bind_output(handle, &nvrtc->log, "nvrtcGetProgramLog") &&
           bind_output(handle, &nvrtc->outputs[KC_OUTPUT_CUBIN], "nvrtcGetCUBIN") &&
           bind_output(handle, &nvrtc->outputs[KC_OUTPUT_PTX], "nvrtcGetPTX");
}

static bool describe(struct kc_nvrtc *nvrtc, void *handle, struct kc_buffer *ready)
{
    int (*get_version)(int *, int *), (*count_archs)(int *), (*get_archs)(int *);
    int major, minor, count, archs[MOST_ARCHS];
    if (!BIND(handle, get_version, "nvrtcVersion") ||
        !BIND(handle, count_archs, "nvrtcGetNumSupportedArchs") ||
        !BIND(handle, get_archs, "nvrtcGetSupportedArchs") || get_version(&major, &minor) != 0 ||
        count_archs(&count) != 0 || count > MOST_ARCHS || get_archs(archs) != 0)
        return false;

    nvrtc->version = (unsigned)(1000 * major + 10 * minor);
    kc_put_number(ready, KC_TAG_VERSION, nvrtc->version);
    for (int i = 0; i < count; i++)
        kc_put_number(ready, KC_TAG_ARCH, (uint64_t)archs[i]);
    return true;
}

static int compile_trial(const struct kc_nvrtc *nvrtc, const char *option)
{
    static const char source[] = "#include <trial.h>\n"
                                 "#if __has_include(<absent.h>)\n#error\n#endif\n"
                                 "__global__ void trial(int *out) { *out = TRIAL; }\n";
    const char *options[] = {"-I" KC_FIXED_ROOT "trial", option};
    struct kc_nvrtc_program *program;
    int result = nvrtc->create(&program, source, "trial.cu", 0, NULL, NULL);
    if (result == 0) {
        result = nvrtc->compile(program, option ? 2 : 1, options);
        nvrtc->destroy(&program);
    }
    return result;
}

static void serve_trial(void *context, const char *path, struct kc_served_file *out)
{
    unsigned *probes = context;
    if (strcmp(path, KC_FIXED_ROOT "trial/trial.h") == 0)
        *out = (struct kc_served_file){KC_FILE_REGULAR, 0, kc_span_text("#define TRIAL 1\n")};
    else
        *out = (struct kc_served_file){.state = KC_FILE_ABSENT};
    *probes += kc_text_after(path, KC_FIXED_ROOT "trial/") != NULL;
}

/* Also pays NVRTC's first-call costs, for every worker that is forked afterwards. */
static bool reads_arrive_here(struct kc_nvrtc *nvrtc)
{
    unsigned probes = 0;
    kc_files_serve("trial.cu", serve_trial, &probes);
    int result = compile_trial(nvrtc, "--no-cache");
    nvrtc->has_no_cache = result != KC_NVRTC_INVALID_OPTION;
    if (!nvrtc->has_no_cache)
        result = compile_trial(nvrtc, NULL);
    kc_files_stop();
    return result == 0 && probes == 2;
}

int kc_nvrtc_load(struct kc_nvrtc *out, struct kc_buffer *ready, const char *library,
                  const char *builtins)
{
    /* NVRTC opens its builtins by bare name, which finds those that are loaded already. */
    const char *paths[] = {library, builtins};
    void *handle = NULL;
    for (size_t i = 0; i < KC_COUNT(paths); i++) {
        struct kc_stamp stamp;
        int rc = kc_stamp_path(&stamp, paths[i]);
        if (rc < 0)
            return rc;
        kc_stamp_put(ready, &stamp, paths[i]);
    }
    if (!dlopen(builtins, RTLD_NOW) || !(handle = dlopen(library, RTLD_LAZY)))
        return kc_fail(KC_ETOOLCHAIN, "cannot load NVRTC: %s", dlerror());

    struct kc_nvrtc nvrtc = {0};
    if (!bind_functions(&nvrtc, handle) || !describe(&nvrtc, handle, ready))
        return kc_fail(KC_ETOOLCHAIN, "%s is not NVRTC 11.2 or later", library);

    char needed[64];
    snprintf(needed, sizeof(needed), "libnvrtc-builtins.so.%u.%u", nvrtc.version / 1000,
             nvrtc.version % 1000 / 10);
    if (!kc_text_after(kc_path_base(builtins), needed))
        return kc_fail(KC_ETOOLCHAIN, "%s needs %s, but the latest beside it is %s", library,
                       needed, kc_path_base(builtins));
    if (!reads_arrive_here(&nvrtc))
        return kc_fail(KC_ETOOLCHAIN,
                       "%s failed a trial compile, or reads headers in a way that cannot be traced",
                       library);
    *out = nvrtc;
    return kc_buffer_check(ready);
}

bool kc_nvrtc_is_unchanged(struct kc_span ready)
{
    KC_FIELDS_EACH (file, ready, KC_TAG_FILE) {
        struct kc_stamp then, now;
        const char *path;
        if (kc_stamp_get(&then, &path, file) < 0 || kc_stamp_path(&now, path) < 0 ||
            !kc_stamp_equal(&then, &now))
            return false;
    }
    return true;
}
