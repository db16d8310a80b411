#include "daemon/nvrtc/toolkit.h"

#include "common/base/error.h"

/* Several times what a whole toolkit has. Sources can name absent files without end. */
#define MOST_HEADERS 20000
#define MOST_TEXT_BYTES ((size_t)16 << 20)

struct header {
    struct kc_local_file file;
    struct kc_span text; /* after the path, if it is kept */
    char path[];
};

static struct kc_span folders_of(const struct kc_toolchain *toolchain)
{
    return kc_buffer_span(&toolchain->found.install.folders);
}

bool kc_toolkit_covers(const struct kc_toolchain *toolchain, const char *fixed_path)
{
    KC_BUFFER(real);
    return kc_toolkit_resolve(&real, folders_of(toolchain), fixed_path);
}

static struct kc_map *headers_of(struct kc_registry *registry, struct kc_toolchain *toolchain)
{
    if (toolchain->headers_generation != registry->watch.generation ||
        toolchain->headers.count > MOST_HEADERS)
        kc_toolchain_forget_headers(toolchain);
    toolchain->headers_generation = registry->watch.generation;
    return &toolchain->headers;
}

const struct kc_local_file *kc_toolkit_recall(struct kc_registry *registry,
                                              struct kc_toolchain *toolchain,
                                              struct kc_span fixed_path)
{
    struct header *header = kc_map_get(headers_of(registry, toolchain), fixed_path);
    return header ? &header->file : NULL;
}

struct kc_span kc_toolkit_recall_text(const struct kc_toolchain *toolchain,
                                      struct kc_span fixed_path, const struct kc_digest *digest)
{
    const struct header *header = kc_map_get(&toolchain->headers, fixed_path);
    return header && kc_digest_equal(&header->file.digest, digest) ? header->text
                                                                   : (struct kc_span){0};
}

static void remember(const struct kc_toolkit_look *look, struct kc_span path,
                     const struct kc_local_file *file)
{
    struct kc_toolchain *toolchain = look->toolchain;
    struct kc_map *headers = headers_of(look->registry, toolchain);
    struct header *earlier = kc_map_get(headers, path);
    size_t text_size =
        toolchain->header_text_bytes + look->bytes.size <= MOST_TEXT_BYTES ? look->bytes.size : 0;
    if (earlier && (earlier->text.data || text_size == 0))
        return;
    struct header *header = malloc(sizeof(*header) + path.size + text_size + 1);
    if (!header)
        return;
    *header = (struct header){.file = *file};
    char *text = mempcpy(header->path, path.data, path.size);
    if (text_size > 0)
        header->text = KC_SPAN(memcpy(text, look->bytes.data, text_size + 1), text_size);
    int rc = kc_map_put(headers, KC_SPAN(header->path, path.size), header);
    free(rc == 0 ? earlier : header);
    toolchain->header_text_bytes += text_size;
}

#define OF_ERRAND(pointer) KC_CONTAINER(pointer, struct kc_toolkit_look, errand)

static int look_at_files(struct kc_errand *errand)
{
    struct kc_toolkit_look *look = OF_ERRAND(errand);
    struct kc_toolkit_find *find = look->finds;
    KC_FIELDS_EACH (path, kc_buffer_span(&look->paths), KC_TAG_PATH) {
        KC_BUFFER(real);
        if (!kc_toolkit_resolve(&real, folders_of(look->toolchain), path.data))
            return kc_fail_memory();
        find->watched = find->watched || kc_watch_path(&look->registry->watch, real.data);
        int rc = kc_local_file_examine(&find->file, look->registry->memo, real.data,
                                       look->wants_bytes ? &look->bytes : NULL);
        if (rc < 0)
            return rc;
        find++;
    }
    return 0;
}

static void look_at_files_cb(struct kc_errand *errand, void *owner, int rc)
{
    struct kc_toolkit_look *look = OF_ERRAND(errand);
    const struct kc_toolkit_find *find = look->finds;
    KC_FIELDS_EACH (path, kc_buffer_span(&look->paths), KC_TAG_PATH) {
        if (rc == 0 && find->watched && look->generation == look->registry->watch.generation)
            remember(look, path, &find->file);
        find++;
    }
    look->done(owner, look, rc);
}

static void free_look(struct kc_errand *errand)
{
    struct kc_toolkit_look *look = OF_ERRAND(errand);
    kc_toolchain_unref(look->toolchain);
    kc_buffer_deinit(&look->paths);
    kc_buffer_deinit(&look->bytes);
    free(look);
}

struct kc_toolkit_look *
kc_toolkit_look(struct kc_registry *registry, struct kc_toolchain *toolchain,
                struct kc_buffer *paths, bool wants_bytes,
                void (*done)(void *owner, struct kc_toolkit_look *look, int rc), void *owner)
{
    static const struct kc_errand_type type = {look_at_files, look_at_files_cb, free_look};
    size_t count = kc_fields_count(kc_buffer_span(paths), KC_TAG_PATH);
    struct kc_toolkit_look *look = calloc(1, sizeof(*look) + count * sizeof(look->finds[0]));
    if (!look)
        return NULL;
    look->registry = registry;
    look->toolchain = kc_toolchain_ref(toolchain);
    look->generation = registry->watch.generation;
    look->done = done;
    look->paths = kc_buffer_move(paths);
    look->wants_bytes = wants_bytes;

    struct kc_toolkit_find *find = look->finds;
    KC_FIELDS_EACH (path, kc_buffer_span(&look->paths), KC_TAG_PATH)
        (find++)->watched = kc_toolkit_recall(registry, toolchain, path) != NULL;
    kc_errand_start(&look->errand, &type, registry->loop, owner);
    return look;
}
