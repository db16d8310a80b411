#include "client/lib/nvrtc/nvcc_search.h"

#include "common/fs/paths.h"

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

void kc_nvcc_find(struct kc_buffer *out, const struct kc_source *source)
{
    if (source->call.request->nvcc.size > 0) {
        kc_buffer_append(out, kc_buffer_span(&source->call.request->nvcc));
        return;
    }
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
