#include "client/lib/core/record.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "client/lib/files/job_folders.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

#define MAX_ATTEMPTS 8 /* `run` removes the folder whenever it has emptied it */

static _Thread_local struct kc_recording *current;

/* Hashes of saved records, so that a request in a loop does not touch the disk each time. */
static _Atomic uint64_t saved[4096];

/* FNV-1a. Both ends are the same user, so only chance can make two records collide. */
static unsigned __int128 hash_add(unsigned __int128 hash, struct kc_span bytes)
{
    const unsigned __int128 prime = (unsigned __int128)1 << 88 | 0x13b;
    for (size_t i = 0; i < bytes.size; i++)
        hash = (hash ^ (unsigned char)bytes.data[i]) * prime;
    return hash;
}

static bool write_record(const char *folder, const char *path, struct kc_span fields)
{
    uint64_t unique = 0;
    KC_BUFFER(temporary);
    if (getrandom(&unique, sizeof(unique), 0) < 0)
        return false;
    kc_buffer_printf(&temporary, "%s/" KC_TEMPORARY_PREFIX "%" PRIx64, folder, unique);
    FILE *file = NULL;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && !file; attempt++) {
        mkdir(folder, 0777);
        file = fopen(kc_buffer_text(&temporary), "wxe");
    }
    if (!file)
        return false;
    bool is_whole = fwrite(fields.data, 1, fields.size, file) == fields.size;
    if (fclose(file) == 0 && is_whole && rename(temporary.data, path) == 0)
        return true;
    unlink(temporary.data);
    return false;
}

void kc_recording_save(const struct kc_recording *recording)
{
    const struct kc_buffer *fields = &recording->fields;
    const char *manifest = secure_getenv(KC_RECORD_VARIABLE);
    if (!manifest || fields->failed)
        return;
    unsigned __int128 hash = hash_add(hash_add(1, kc_span_text(manifest)), kc_buffer_span(fields));
    uint64_t high = (uint64_t)(hash >> 64), low = (uint64_t)hash;
    _Atomic uint64_t *slot = &saved[(high ^ low) % KC_COUNT(saved)];
    if (*slot == (high ^ low))
        return;

    KC_BUFFER(folder);
    KC_BUFFER(path);
    kc_buffer_printf(&folder, "%s" KC_JOURNAL_SUFFIX, manifest);
    kc_buffer_printf(&path, "%s/" KC_RECORD_PREFIX "%016" PRIx64 "%016" PRIx64,
                     kc_buffer_text(&folder), high, low);
    if (!folder.failed && !path.failed &&
        (access(path.data, F_OK) == 0 ||
         write_record(folder.data, path.data, kc_buffer_span(fields))))
        *slot = high ^ low;
}

static bool is_excepted(const struct kc_recording *recording, const char *path)
{
    const struct kc_buffer *except = &recording->request->manifest_except;
    return except->size > 0 && kc_text_after(path, except->data);
}

static void put_once(struct kc_buffer *fields, enum kc_tag tag, struct kc_span value)
{
    KC_FIELDS_EACH (present, kc_buffer_span(fields), tag)
        if (kc_span_equal(present, value))
            return;
    kc_put(fields, tag, value);
}

void kc_recording_add_made(struct kc_recording *recording, const char *path, bool is_in_key)
{
    /* Installed packages are needed where they are, and are too large to go into a manifest. */
    if (!recording->since_ms || path[0] != '/' || is_excepted(recording, path) ||
        strstr(path, "-packages/"))
        return;
    uint64_t start_ms = recording->since_ms - 1;
    size_t temporary_size = kc_path_temporary_size(path, start_ms);
    if (temporary_size > 0)
        put_once(&recording->fields, KC_TAG_SLIP_TEMPORARY, KC_SPAN(path, temporary_size));
    else if (is_in_key)
        return;

    for (size_t size = KC_MAX(temporary_size, (size_t)1); size <= strlen(path); size++) {
        if ((path[size] && path[size] != '/') || strchr("/.", path[size - 1]))
            continue;
        KC_CLEANUP(kc_freep) char *folder = strndup(path, size);
        if (folder && kc_folder_is_made_after(folder, start_ms))
            put_once(&recording->fields, KC_TAG_SLIP_MADE, KC_SPAN(path, size));
    }
}

/* A copy or a link may have an old time. */
static bool is_in_made_folder(const struct kc_recording *recording, const char *path)
{
    KC_FIELDS_EACH (folder, kc_buffer_span(&recording->fields), KC_TAG_SLIP_MADE)
        if (kc_text_after(path, folder.data) && path[folder.size] == '/')
            return !strstr(path, "-packages/");
    return false;
}

bool kc_recording_is_written(const struct kc_recording *recording, const char *path,
                             const struct kc_stamp *stamp)
{
    int64_t changed_ms = KC_MIN(stamp->mtime_ns, stamp->ctime_ns) / 1000000;
    return stamp->state == KC_FILE_REGULAR && recording->since_ms &&
           (changed_ms >= (int64_t)recording->since_ms || is_in_made_folder(recording, path));
}

static kc_file_fn add_if_written;

bool kc_recording_begin(struct kc_recording *recording, const struct kc_request *request)
{
    *recording = (struct kc_recording){0};
    const char *manifest = secure_getenv(KC_RECORD_VARIABLE);
    if (!manifest || !*manifest || current || request->explain || request->parent.trace)
        return false;
    const char *since = secure_getenv(KC_SINCE_VARIABLE);
    recording->since_ms = since ? strtoull(since, NULL, 10) : 0;
    recording->request = request;
    recording->on_file = add_if_written;
    current = recording;
    kc_put_number(&recording->fields, KC_TAG_VERSION, KC_RECORD_VERSION);
    return true;
}

struct kc_recording *kc_recording_current(void)
{
    return current;
}

void kc_recording_add_written(struct kc_recording *recording, const char *path)
{
    if (!kc_map_get(&recording->written, kc_span_text(path)))
        kc_map_add(&recording->written, kc_span_text(path), 0, 0);
}

static void add_if_written(const char *fixed_path, const char *real_path,
                           const struct kc_stamp *stamp)
{
    if (!current || !kc_recording_is_written(current, real_path, stamp) ||
        kc_text_after(fixed_path, KC_FIXED_TOOLKIT) || strcmp(fixed_path, KC_FIXED_LIBRARY) == 0 ||
        strcmp(fixed_path, KC_FIXED_BUILTINS) == 0)
        return;
    KC_BUFFER(path);
    if (kc_path_absolute(&path, real_path) == 0 && !is_excepted(current, path.data) &&
        strcmp(path.data, current->request->path.data) != 0)
        kc_recording_add_written(current, path.data);
}

kc_file_fn *kc_recording_file_hook(void)
{
    return current ? current->on_file : NULL;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void kc_recording_put_written(struct kc_recording *recording)
{
    KC_BUFFER(failure); /* the request's own, which its caller is yet to read */
    kc_buffer_append(&failure, kc_span_text(kc_error_message()));
    KC_BUFFER(list);
    KC_MAP_EACH (path, &recording->written, char)
        kc_buffer_append(&list, KC_SPAN_OF(path));
    const char **paths = (const char **)list.data;
    size_t count = list.size / sizeof(*paths);
    if (count > 0)
        qsort((void *)paths, count, sizeof(*paths), compare_paths);
    for (size_t i = 0; i < count; i++) {
        KC_BUFFER(text);
        struct kc_stamp stamp;
        if (kc_stamp_load(&stamp, paths[i], &text, KC_MAX_HEADER_BYTES) == 0 &&
            stamp.state == KC_FILE_REGULAR) {
            kc_put_text(&recording->fields, KC_TAG_FILE, paths[i]);
            kc_put(&recording->fields, KC_TAG_TEXT, kc_buffer_span(&text));
        }
    }
    kc_error_set("%s", kc_buffer_text(&failure));
}

void kc_recording_end(struct kc_recording *recording)
{
    if (!recording->request)
        return;
    current = NULL;
    kc_buffer_deinit(&recording->fields);
    kc_map_free_values(&recording->written);
}

/* A job gets by without some of these, as when an autotuner's configuration does not build. */
static bool is_listed_only_with_result(const struct kc_request *request)
{
    return request->counts_as == KC_KIND_TRITON || kc_kind_is_value(request->counts_as);
}

static void put_recipe(struct kc_buffer *fields, const struct kc_request *request)
{
    kc_put(fields, KC_TAG_NAME, kc_buffer_span(&request->path));
    if (is_listed_only_with_result(request))
        kc_put_text(fields, KC_TAG_BUILD_KIND, kc_kind_name(request->counts_as));
    kc_put(fields, KC_TAG_SLIP_RECIPE, kc_buffer_span(&request->source));
    KC_FIELDS_EACH (name, kc_buffer_span(&request->folders.pairs), KC_TAG_NAME) {
        const char *folder = kc_get_text(name_rest, KC_TAG_FOLDER);
        kc_put(fields, KC_TAG_FOLDER, name);
        kc_put_text(fields, KC_TAG_PATH, *folder ? folder : "/");
    }
}

/* A recipe is a run of words, which spell out the paths that have no fixed name. */
static void add_made_of_recipe(struct kc_recording *recording)
{
    const struct kc_request *request = recording->request;
    struct kc_span words = kc_buffer_span(&request->source);
    KC_FIELDS_EACH (folder, kc_buffer_span(&request->folders.pairs), KC_TAG_FOLDER)
        kc_recording_add_made(recording, folder.data, false);
    for (const char *word = words.data; word < words.data + words.size; word += strlen(word) + 1)
        kc_recording_add_made(recording, strchrnul(word, '/'), true);
}

void kc_recording_begin_recipe(struct kc_recording *recording, const struct kc_request *request)
{
    if (!kc_recording_begin(recording, request))
        return;
    bool has_entry = request->manifest_entry.size > 0;
    if (!has_entry || is_listed_only_with_result(request))
        put_recipe(&recording->fields, request);
    if (has_entry)
        kc_put(&recording->fields, KC_TAG_SLIP_EXTENSION, kc_buffer_span(&request->manifest_entry));
    if (is_listed_only_with_result(request))
        return;
    if (has_entry)
        add_made_of_recipe(recording);
    kc_recording_save(recording);
}

void kc_recording_end_recipe(struct kc_recording *recording, bool has_result)
{
    const struct kc_request *request = recording->request;
    if (request && has_result &&
        (request->manifest_entry.size > 0 || is_listed_only_with_result(request))) {
        kc_recording_put_written(recording);
        kc_recording_save(recording);
    }
    kc_recording_end(recording);
}

int kc_request_set_manifest_entry(struct kc_request *request, const char *json,
                                  const char *except_folder)
{
    if (request->kind != KC_SPEC_RECIPE || !json)
        return kc_fail(KC_EINVAL, "a manifest's entry is a text in JSON, and only for a recipe");
    kc_buffer_truncate(&request->manifest_entry, 0);
    kc_buffer_truncate(&request->manifest_except, 0);
    kc_buffer_append(&request->manifest_entry, kc_span_text(json));
    if (except_folder)
        kc_buffer_printf(&request->manifest_except, "%s/", except_folder);
    return request->manifest_except.failed ? kc_fail_memory()
                                           : kc_buffer_check(&request->manifest_entry);
}
