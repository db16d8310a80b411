#include "client/lib/nvrtc/nvcc.h"
#include "common/fs/paths.h"

static const char *const passed_variables[] = {
    "COMPILER_PATH",   "CPATH",      "CPLUS_INCLUDE_PATH", "GCC_EXEC_PREFIX",
    "LD_LIBRARY_PATH", "NVCC_CCBIN", "NVCC_APPEND_FLAGS",  "NVCC_PREPEND_FLAGS"};

/* The clock stands still, as it does for NVRTC. */
static const char *const fixed_variables[] = {"CCACHE_DISABLE=1", "SOURCE_DATE_EPOCH=0", "TZ=UTC0"};

static bool try_program(struct kc_buffer *out, struct kc_span folder, const char *name)
{
    kc_buffer_append(out, folder);
    kc_buffer_append(out, kc_span_text(name));
    if (!out->failed && out->data[0] == '/' && access(out->data, X_OK) == 0)
        return true;
    kc_buffer_deinit(out);
    return false;
}

static bool search_path(struct kc_buffer *out, const char *name)
{
    const char *list = secure_getenv("PATH");
    for (size_t size; list && *list; list += size + (list[size] == ':')) {
        size = strcspn(list, ":");
        if (try_program(out, KC_SPAN(list, size), name))
            return true;
    }
    return false;
}

/* Its library lies in lib64, lib or targets/x86_64-linux/lib. */
static bool search_beside(struct kc_buffer *out, const char *library)
{
    struct kc_span root = KC_SPAN(library, kc_path_folder_size(library));
    const char *targets = strstr(library, "/targets/");
    const char *end = targets ? targets : memrchr(root.data, '/', root.size);
    return end && try_program(out, KC_SPAN(library, (size_t)(end - library)), "/bin/nvcc");
}

static void find_program(struct kc_buffer *out, const struct kc_source *source)
{
    const char *named = secure_getenv("KERNCACHE_NVCC");
    if (named && *named) {
        KC_BUFFER(path);
        if (kc_path_absolute(&path, named) == 0)
            try_program(out, kc_buffer_span(&path), "");
        return;
    }
    if (search_beside(out, kc_buffer_text(&source->nvrtc.install.library)))
        return;
    for (const char *const *variable = kc_nvrtc_variables; *variable; variable++) {
        const char *folder = secure_getenv(*variable);
        if (folder && *folder && try_program(out, kc_span_text(folder), "/bin/nvcc"))
            return;
    }
    search_path(out, "/nvcc");
}

static void put_variable(struct kc_buffer *environment, const char *name, const char *value)
{
    KC_BUFFER(text);
    kc_buffer_printf(&text, "%s=%s", name, value);
    kc_put(environment, KC_TAG_TEXT, kc_buffer_span(&text));
    environment->failed |= text.failed;
}

void kc_nvcc_find(struct kc_nvcc *out, const struct kc_source *source)
{
    *out = (struct kc_nvcc){0};
    if (source->call.request->nvcc.size > 0) {
        kc_buffer_append(&out->path, kc_buffer_span(&source->call.request->nvcc));
        kc_buffer_append(&out->environment,
                         kc_buffer_span(&source->call.request->nvcc_environment));
        return;
    }
    find_program(&out->path, source);

    for (size_t i = 0; i < KC_COUNT(fixed_variables); i++)
        kc_put_text(&out->environment, KC_TAG_TEXT, fixed_variables[i]);
    for (size_t i = 0; i < KC_COUNT(passed_variables); i++) {
        const char *value = secure_getenv(passed_variables[i]);
        if (value)
            put_variable(&out->environment, passed_variables[i], value);
    }

    /* Of PATH only the host compiler's folder counts, so that another shell hits. */
    KC_BUFFER(path);
    if (search_path(&path, "/gcc"))
        kc_buffer_truncate(&path, kc_path_folder_size(path.data));
    kc_buffer_printf(&path, "%s/usr/bin:/bin", path.size > 0 ? ":" : "");
    put_variable(&out->environment, "PATH", kc_buffer_text(&path));
}

void kc_nvcc_deinit(struct kc_nvcc *nvcc)
{
    kc_buffer_deinit(&nvcc->path);
    kc_buffer_deinit(&nvcc->environment);
}
