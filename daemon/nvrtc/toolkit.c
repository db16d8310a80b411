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

const struct kc_local_file *kc_toolkit_cached(struct kc_registry *registry,
                                              struct kc_toolchain *toolchain,
                                              struct kc_span fixed_path)
{
    struct header *header = kc_map_get(headers_of(registry, toolchain), fixed_path);
    return header ? &header->file : NULL;
}

struct kc_span kc_toolkit_cached_text(const struct kc_toolchain *toolchain,
                                      struct kc_span fixed_path, const struct kc_digest *digest)
{
    const struct header *header = kc_map_get(&toolchain->headers, fixed_path);
    return header && kc_digest_equal(&header->file.digest, digest) ? header->text
                                                                   : (struct kc_span){0};
}

static void remember(const struct kc_toolkit_read *read, struct kc_span path,
                     const struct kc_local_file *file)
{
    struct kc_toolchain *toolchain = read->toolchain;
    struct kc_map *headers = headers_of(read->registry, toolchain);
    struct header *earlier = kc_map_get(headers, path);
    size_t text_size =
        toolchain->header_text_bytes + read->bytes.size <= MOST_TEXT_BYTES ? read->bytes.size : 0;
    if (earlier && (earlier->text.data || text_size == 0))
        return;
    struct header *header = malloc(sizeof(*header) + path.size + text_size + 1);
    if (!header)
        return;
    *header = (struct header){.file = *file};
    char *text = mempcpy(header->path, path.data, path.size);
    if (text_size > 0)
        header->text = KC_SPAN(memcpy(text, read->bytes.data, text_size + 1), text_size);
    int rc = kc_map_put(headers, KC_SPAN(header->path, path.size), header);
    free(rc == 0 ? earlier : header);
    toolchain->header_text_bytes += text_size;
}

#define OF_WORK(pointer) KC_CONTAINER(pointer, struct kc_toolkit_read, work)

static int read_files(struct kc_work *work)
{
    struct kc_toolkit_read *read = OF_WORK(work);
    struct kc_toolkit_result *result = read->results;
    KC_FIELDS_EACH (path, kc_buffer_span(&read->paths), KC_TAG_PATH) {
        KC_BUFFER(real);
        if (!kc_toolkit_resolve(&real, folders_of(read->toolchain), path.data))
            return kc_fail_memory();
        result->watched = result->watched || kc_watch_path(&read->registry->watch, real.data);
        int rc = kc_local_file_examine(&result->file, read->registry->memo, real.data,
                                       read->wants_bytes ? &read->bytes : NULL);
        if (rc < 0)
            return rc;
        result++;
    }
    return 0;
}

static void read_files_cb(struct kc_work *work, int rc)
{
    struct kc_toolkit_read *read = OF_WORK(work);
    const struct kc_toolkit_result *result = read->results;
    KC_FIELDS_EACH (path, kc_buffer_span(&read->paths), KC_TAG_PATH) {
        if (rc == 0 && result->watched && read->generation == read->registry->watch.generation)
            remember(read, path, &result->file);
        result++;
    }
    read->done(read->owner, read, rc);
}

static void free_read(struct kc_work *work)
{
    struct kc_toolkit_read *read = OF_WORK(work);
    kc_toolchain_unref(read->toolchain);
    kc_buffer_deinit(&read->paths);
    kc_buffer_deinit(&read->bytes);
    free(read);
}

struct kc_toolkit_read *
kc_toolkit_read_start(struct kc_registry *registry, struct kc_toolchain *toolchain,
                      struct kc_buffer *paths, bool wants_bytes,
                      void (*done)(void *owner, struct kc_toolkit_read *read, int rc), void *owner)
{
    static const struct kc_work_type type = {read_files, read_files_cb, free_read};
    size_t count = kc_fields_count(kc_buffer_span(paths), KC_TAG_PATH);
    struct kc_toolkit_read *read = calloc(1, sizeof(*read) + count * sizeof(read->results[0]));
    if (!read)
        return NULL;
    read->registry = registry;
    read->toolchain = kc_toolchain_ref(toolchain);
    read->generation = registry->watch.generation;
    read->done = done;
    read->owner = owner;
    read->paths = kc_buffer_move(paths);
    read->wants_bytes = wants_bytes;

    struct kc_toolkit_result *result = read->results;
    KC_FIELDS_EACH (path, kc_buffer_span(&read->paths), KC_TAG_PATH)
        (result++)->watched = kc_toolkit_cached(registry, toolchain, path) != NULL;
    kc_work_start(&read->work, &type, registry->loop);
    return read;
}
