#include "daemon/worker/files.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <sys/stat.h>

#include "common/base/map.h"
#include "common/fs/paths.h"
#include "common/wire/wire.h"
#include "daemon/worker/libc.h"

#define FIXED_WORKING_FOLDER KC_FIXED_ROOT "work"
#define LOCAL_FOLDERS 2 /* see answer_locally() */

struct file {
    struct kc_served_file served; /* its text has only a size if it came from a description */
    size_t path_size;
    char bytes[]; /* the path, then the text */
};

struct preopened {
    const char *path;
    char mode;
    FILE *stream; /* NULL once NVRTC has it */
};

static struct {
    const char *source_path;
    const char *working_folder;
    kc_serve_fn *serve;
    void *context;
    struct kc_map files;
    struct preopened preopened[2];
    size_t preopened_count;
} session = {.working_folder = FIXED_WORKING_FOLDER};

struct kc_served_file kc_served_file_get(struct kc_span fields)
{
    return (struct kc_served_file){kc_get_number(fields, KC_TAG_STATE),
                                   kc_get_number(fields, KC_TAG_NUMBER),
                                   kc_get(fields, KC_TAG_TEXT)};
}

void kc_files_serve(const char *source_path, kc_serve_fn *serve, void *context)
{
    session.source_path = source_path;
    session.serve = serve;
    session.context = context;
}

void kc_files_set_working_folder(const char *path)
{
    session.working_folder = path;
}

void kc_files_stop(void)
{
    kc_map_free_values(&session.files);
    session.serve = NULL;
}

/* Some versions put the working directory before a relative path. */
static const char *as_written(const char *path)
{
    const char *rest = kc_text_after(path, session.working_folder);
    return rest && rest[0] == '/' && rest[1] != '/' ? rest + 1 : path;
}

void kc_files_preopen(const char *path, char mode, FILE *stream)
{
    session.preopened[session.preopened_count++] = (struct preopened){path, mode, stream};
}

static struct preopened *find_preopened(const char *path)
{
    for (size_t i = 0; i < session.preopened_count; i++)
        if (strcmp(path, session.preopened[i].path) == 0)
            return &session.preopened[i];
    return NULL;
}

/* Allocation does not fail here: see libc.c. */
static const struct kc_served_file *keep(struct kc_span path, struct kc_served_file served)
{
    size_t text_size = served.text.data ? served.text.size : 0;
    struct file *file = malloc(sizeof(*file) + path.size + text_size);
    char *text = mempcpy(file->bytes, path.data, path.size);
    *file = (struct file){served, path.size};
    if (served.text.data)
        file->served.text.data = memcpy(text, served.text.data, text_size);
    struct file *earlier = kc_map_get(&session.files, path);
    kc_map_put(&session.files, KC_SPAN(file->bytes, path.size), file);
    free(earlier);
    return &file->served;
}

void kc_files_describe(struct kc_buffer *out)
{
    KC_MAP_EACH (file, &session.files, struct file) {
        kc_put(out, KC_TAG_PATH, KC_SPAN(file->bytes, file->path_size));
        kc_put_number(out, KC_TAG_STATE, file->served.state);
        kc_put_number(out, KC_TAG_NUMBER, file->served.number);
        kc_put_number(out, KC_TAG_FILE_SIZE, file->served.text.size);
    }
}

bool kc_files_know(const char *path)
{
    return kc_map_get(&session.files, kc_span_text(path)) != NULL;
}

bool kc_files_resume(struct kc_span description)
{
    KC_FIELDS_EACH (path, description, KC_TAG_PATH)
        keep(path, (struct kc_served_file){kc_get_number(path_rest, KC_TAG_STATE),
                                           kc_get_number(path_rest, KC_TAG_NUMBER),
                                           {NULL, kc_get_number(path_rest, KC_TAG_FILE_SIZE)}});
    return !kc_files_know(as_written(session.source_path));
}

static const struct kc_served_file *fetch(const char *path, bool wants_text)
{
    static const struct kc_served_file absent = {.state = KC_FILE_ABSENT};
    struct kc_span name = kc_span_text(path);
    struct file *file = kc_map_get(&session.files, name);
    if (file && (!wants_text || file->served.state != KC_FILE_REGULAR || file->served.text.data))
        return &file->served;
    if (!session.serve || name.size == 0 || name.size >= PATH_MAX)
        return &absent;

    struct kc_served_file served;
    session.serve(session.context, path, &served);

    /* NVRTC takes two headers of one name for one file if their folders look the same. */
    if (served.state == KC_FILE_FOLDER)
        served.number = LOCAL_FOLDERS + session.files.count;
    return keep(name, served);
}

void kc_files_ask(const char *path)
{
    fetch(as_written(path), false);
}

/*
 * NVRTC also stats what it never opens: the source, which is in memory, its own built-in headers,
 * and the folders that it starts from. Answering these here keeps them out of the trace.
 */
static const struct kc_served_file *answer_locally(const char *path)
{
    static const struct kc_served_file absent = {.state = KC_FILE_ABSENT};
    static const struct kc_served_file working = {.state = KC_FILE_FOLDER, .number = 0};
    static const struct kc_served_file of_source = {.state = KC_FILE_FOLDER, .number = 1};
    static const struct kc_served_file handed_over = {.state = KC_FILE_REGULAR,
                                                      .number = UINT32_MAX};
    if (!session.serve || kc_files_know(path))
        return NULL;
    const struct preopened *preopened = find_preopened(path);
    if (preopened)
        return preopened->stream ? &absent : &handed_over;
    if (strcmp(path, as_written(session.source_path)) == 0 || kc_text_after(path, "__nv_"))
        return &absent;
    struct kc_span source_folder =
        KC_SPAN(session.source_path, kc_path_folder_size(session.source_path));
    if (strcmp(path, ".") == 0 || strcmp(path, session.working_folder) == 0)
        return &working;
    return kc_span_equal(kc_span_text(path), source_folder) ? &of_source : NULL;
}

KC_INTERPOSED int stat(const char *path, struct stat *out)
{
    path = as_written(path);
    const struct kc_served_file *file = answer_locally(path);
    if (!file)
        file = fetch(path, false);

    if (file->state == KC_FILE_FOLDER) {
        *out = (struct stat){.st_mode = S_IFDIR | 0555, .st_dev = 1, .st_ino = file->number + 1};
    } else if (file->state == KC_FILE_REGULAR) {
        *out = (struct stat){.st_mode = S_IFREG | 0444,
                             .st_dev = 2,
                             .st_ino = file->number + 1,
                             .st_nlink = 1,
                             .st_size = (off_t)file->text.size};
    } else {
        errno = ENOENT;
        return -1;
    }
    return 0;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): what stat() is in a library built for old glibc */
int __xstat(int version, const char *path, struct stat *out);
KC_INTERPOSED int __xstat(int version, const char *path, struct stat *out)
{
    (void)version;
    return stat(path, out);
}
/* NOLINTEND(bugprone-reserved-identifier) */

KC_INTERPOSED FILE *fopen(const char *path, const char *mode)
{
    struct preopened *preopened = find_preopened(path);
    if (preopened && preopened->stream && preopened->mode == mode[0])
        return KC_TAKE(preopened->stream);
    const struct kc_served_file *file = mode[0] == 'r' ? fetch(as_written(path), true) : NULL;
    if (!file || file->state != KC_FILE_REGULAR) {
        errno = file ? ENOENT : EROFS;
        return NULL;
    }

    /* NVRTC reads by getc(), which locks a stream of this kind at each byte unless told not to. */
    FILE *stream = fmemopen((void *)file->text.data, file->text.size, "r");
    if (stream)
        __fsetlocking(stream, FSETLOCKING_BYCALLER);
    return stream;
}

/* How newer versions open their scratch file. */
KC_INTERPOSED int mkstemp(char *template) /* NOLINT(readability-non-const-parameter) */
{
    (void)template;
    struct preopened *preopened = find_preopened(KC_SCRATCH_PATH);
    if (preopened && preopened->stream)
        return fileno(KC_TAKE(preopened->stream));
    errno = EROFS;
    return -1;
}

KC_INTERPOSED char *getcwd(char *out, size_t size)
{
    if (!out)
        return strdup(session.working_folder);
    size_t needed = strlen(session.working_folder) + 1;
    if (size >= needed)
        return memcpy(out, session.working_folder, needed);
    errno = ERANGE;
    return NULL;
}
