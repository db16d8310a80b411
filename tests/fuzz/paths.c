/* Paths that a source makes the daemon resolve, paths that users type, and /proc/self/cgroup. */
#include "common/fs/paths.h"
#include "common/fs/resources.h"
#include "daemon/nvrtc/local_files.h"
#include "tests/fuzz/fuzz.h"

static void resolve_in_toolkit(const char *path)
{
    KC_BUFFER(folders);
    kc_put_text(&folders, KC_TAG_FOLDER, "/cuda/include");
    kc_put_text(&folders, KC_TAG_FOLDER, "/cuda/include/cccl");
    KC_BUFFER(real);
    if (!kc_toolkit_resolve(&real, kc_buffer_span(&folders), path))
        return;
    kc_buffer_append(&real, kc_span_text("/"));
    assert(kc_text_after(real.data, "/cuda/include/") && !strstr(real.data, "/../"));
}

static void make_absolute(const char *path)
{
    KC_BUFFER(once);
    KC_BUFFER(twice);
    assert(kc_path_absolute(&once, path) == 0 && kc_path_absolute(&twice, once.data) == 0);
    assert(once.data[0] == '/' && strcmp(once.data, twice.data) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    KC_CLEANUP(kc_freep) char *text = kc_fuzz_text(data, size);
    resolve_in_toolkit(text);
    make_absolute(text);

    /* Nothing can lie below /dev/null, so no file is read. */
    struct kc_resources resources = {.cores = 4, .memory_bytes = 1};
    kc_resources_apply_cgroups(&resources, text, "/dev/null");
    assert(resources.cores == 4 && resources.memory_bytes == 1);
    return 0;
}
