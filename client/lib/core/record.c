#include "client/lib/core/record.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "client/lib/gpu/gpu.h"
#include "client/lib/nvrtc/nvcc_options.h"
#include "client/lib/nvrtc/own_nvrtc.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

#define MOST_ATTEMPTS 8 /* `run` removes the folder whenever it has emptied it */

static _Thread_local struct kc_recording *current;

/* So that a request in a loop does not reach the shared file system each time. */
static _Atomic uint64_t noted[4096];

/* FNV-1a. Both ends are the same user, so only chance can make two slips collide. */
static unsigned __int128 hash_add(unsigned __int128 hash, struct kc_span bytes)
{
    const unsigned __int128 prime = (unsigned __int128)1 << 88 | 0x13b;
    for (size_t i = 0; i < bytes.size; i++)
        hash = (hash ^ (unsigned char)bytes.data[i]) * prime;
    return hash;
}

static bool write_slip(const char *folder, const char *path, struct kc_span slip)
{
    uint64_t unique = 0;
    KC_BUFFER(draft);
    if (getrandom(&unique, sizeof(unique), 0) < 0)
        return false;
    kc_buffer_printf(&draft, "%s/" KC_DRAFT_PREFIX "%" PRIx64, folder, unique);
    FILE *file = NULL;
    for (int attempt = 0; attempt < MOST_ATTEMPTS && !file; attempt++) {
        mkdir(folder, 0777);
        file = fopen(kc_buffer_text(&draft), "wxe");
    }
    if (!file)
        return false;
    bool is_whole = fwrite(slip.data, 1, slip.size, file) == slip.size;
    if (fclose(file) == 0 && is_whole && rename(draft.data, path) == 0)
        return true;
    unlink(draft.data);
    return false;
}

static void leave_slip(const struct kc_buffer *slip)
{
    const char *manifest = secure_getenv(KC_RECORD_VARIABLE);
    if (!manifest || slip->failed)
        return;
    unsigned __int128 hash = hash_add(hash_add(1, kc_span_text(manifest)), kc_buffer_span(slip));
    uint64_t high = (uint64_t)(hash >> 64), low = (uint64_t)hash;
    _Atomic uint64_t *slot = &noted[(high ^ low) % KC_COUNT(noted)];
    if (*slot == (high ^ low))
        return;

    KC_BUFFER(folder);
    KC_BUFFER(path);
    kc_buffer_printf(&folder, "%s" KC_JOURNAL_SUFFIX, manifest);
    kc_buffer_printf(&path, "%s/" KC_SLIP_PREFIX "%016" PRIx64 "%016" PRIx64,
                     kc_buffer_text(&folder), high, low);
    if (!folder.failed && !path.failed &&
        (access(path.data, F_OK) == 0 || write_slip(folder.data, path.data, kc_buffer_span(slip))))
        *slot = high ^ low;
}

static bool is_written_by_job(const struct kc_recording *recording, const struct kc_stamp *stamp)
{
    int64_t changed_ms = KC_MIN(stamp->mtime_ns, stamp->ctime_ns) / 1000000;
    return stamp->state == KC_FILE_REGULAR && recording->since_ms &&
           changed_ms >= (int64_t)recording->since_ms;
}

/* A file that was there before the job is named, so that the manifest follows its edits. */
static void put_source(struct kc_recording *recording)
{
    const struct kc_request *request = recording->request;
    KC_BUFFER(text);
    struct kc_stamp stamp = {0};
    kc_put(&recording->slip, KC_TAG_PATH, kc_buffer_span(&request->path));
    if (request->verbatim) {
        kc_put_number(&recording->slip, KC_TAG_SLIP_VERBATIM, true);
        kc_put(&recording->slip, KC_TAG_SOURCE, kc_buffer_span(&request->source));
        return;
    }
    bool is_there = kc_stamp_load(&stamp, request->path.data, &text, KC_MAX_SOURCE_BYTES) == 0 &&
                    stamp.state == KC_FILE_REGULAR;
    struct kc_span source = kc_buffer_span(request->source_is_on_disk ? &text : &request->source);
    if (is_there
            ? is_written_by_job(recording, &stamp) || !kc_span_equal(source, kc_buffer_span(&text))
            : !request->source_is_on_disk)
        kc_put(&recording->slip, KC_TAG_SOURCE, source);
}

static bool has_relative_path(struct kc_span options)
{
    KC_FIELDS_EACH (option, options, KC_TAG_OPTION) {
        const char *folder = kc_text_after(option.data, KC_FOLDER_OPTION);
        const char *path = folder ? folder : kc_text_after(option.data, KC_PRE_INCLUDE_OPTION);
        if (path && path[0] != '/')
            return true;
    }
    return false;
}

/* What the request leaves to its surroundings, which a login node does not share. */
static void put_surroundings(struct kc_buffer *slip, const struct kc_request *request)
{
    KC_CLEANUP(kc_translation_deinit) struct kc_translation options = {0};
    KC_CLEANUP(kc_freep) char *folder = NULL;
    if (request->verbatim)
        folder = get_current_dir_name(); /* as debug info would spell it */
    else if (kc_options_translate(&options, kc_buffer_span(&request->options)) < 0 ||
             has_relative_path(kc_buffer_span(&options.nvrtc)))
        folder = getcwd(NULL, 0);
    if (folder)
        kc_put_text(slip, KC_TAG_WORKING_FOLDER, folder);

    struct kc_own_nvrtc own = {0};
    unsigned driver;
    if (kc_own_nvrtc_find(&own, kc_buffer_text(&request->nvrtc)) == 0 && own.install.version) {
        kc_put(slip, KC_TAG_SLIP_NVRTC, kc_buffer_span(&own.install.library));
    } else if ((driver = kc_gpu_driver_version())) {
        char text[24];
        snprintf(text, sizeof(text), "%u.%u", driver / 1000, driver % 1000 / 10);
        kc_put_text(slip, KC_TAG_DRIVER, text);
    }
    kc_nvrtc_install_deinit(&own.install);

    struct kc_arch arch = request->arch.number ? request->arch : options.arch;
    if (arch.number || kc_gpu_default_arch(&arch) == 0)
        kc_put_text(slip, KC_TAG_ARCH, arch.name);
}

static void put_kernel(struct kc_recording *recording, const char *added)
{
    const struct kc_request *request = recording->request;
    struct kc_buffer *slip = &recording->slip;
    put_source(recording);
    put_surroundings(slip, request);
    if (request->output != KC_OUTPUT_CUBIN)
        kc_put_text(slip, KC_TAG_OUTPUT, kc_output_name(request->output));
    kc_buffer_append(slip, kc_buffer_span(&request->options));
    kc_buffer_append(slip, kc_buffer_span(&request->headers));
    KC_FIELDS_EACH (expression, kc_buffer_span(&request->expressions), KC_TAG_EXPRESSION) {
        kc_put(slip, KC_TAG_EXPRESSION, expression);
        if (added && strcmp(expression.data, added) == 0)
            added = NULL;
    }
    if (added)
        kc_put_text(slip, KC_TAG_EXPRESSION, added);
}

static void put_recipe(struct kc_buffer *slip, const struct kc_request *request)
{
    if (request->manifest_entry.size > 0) {
        kc_put(slip, KC_TAG_SLIP_EXTENSION, kc_buffer_span(&request->manifest_entry));
        return;
    }
    kc_put(slip, KC_TAG_NAME, kc_buffer_span(&request->path));
    kc_put(slip, KC_TAG_SLIP_RECIPE, kc_buffer_span(&request->source));
    KC_FIELDS_EACH (name, kc_buffer_span(&request->folders.pairs), KC_TAG_NAME) {
        const char *folder = kc_get_text(name_rest, KC_TAG_FOLDER);
        kc_put(slip, KC_TAG_FOLDER, name);
        kc_put_text(slip, KC_TAG_PATH, *folder ? folder : "/");
    }
}

void kc_recording_begin(struct kc_recording *recording, const struct kc_request *request,
                        const char *expression)
{
    *recording = (struct kc_recording){0};
    const char *manifest = secure_getenv(KC_RECORD_VARIABLE);
    if (!manifest || !*manifest || current || request->explain || request->parent)
        return;
    const char *since = secure_getenv(KC_SINCE_VARIABLE);
    recording->since_ms = since ? strtoull(since, NULL, 10) : 0;
    recording->request = request;
    current = recording;

    kc_put_number(&recording->slip, KC_TAG_VERSION, KC_SLIP_VERSION);
    if (request->kind == KC_SPEC_NVRTC)
        put_kernel(recording, expression);
    else
        put_recipe(&recording->slip, request);
    leave_slip(&recording->slip);
}

static void add_written(const char *path)
{
    KC_CLEANUP(kc_freep) char *copy = strdup(path);
    if (copy && !kc_map_get(&current->written, kc_span_text(copy)) &&
        kc_map_put(&current->written, kc_span_text(copy), copy) == 0)
        copy = NULL;
}

bool kc_recording_is_on(void)
{
    return current;
}

void kc_recording_see(const char *fixed_path, const char *real_path, const struct kc_stamp *stamp)
{
    if (!current || !is_written_by_job(current, stamp) ||
        kc_text_after(fixed_path, KC_FIXED_TOOLKIT) || strcmp(fixed_path, KC_FIXED_LIBRARY) == 0 ||
        strcmp(fixed_path, KC_FIXED_BUILTINS) == 0)
        return;
    KC_BUFFER(path);
    const struct kc_buffer *kept = &current->request->kept_from_manifest;
    if (kc_path_absolute(&path, real_path) == 0 &&
        !(kept->size > 0 && kc_text_after(path.data, kept->data)) &&
        strcmp(path.data, current->request->path.data) != 0)
        add_written(path.data);
}

void kc_recording_see_nvcc(const char *path, struct kc_span environment, bool in_place)
{
    if (!current)
        return;
    struct kc_buffer *slip = &current->slip;
    kc_put_text(slip, KC_TAG_SLIP_NVCC, path);
    KC_FIELDS_EACH (variable, environment, KC_TAG_TEXT)
        kc_put(slip, KC_TAG_SLIP_VARIABLE, variable);
    if (!in_place)
        return;
    kc_put_number(slip, KC_TAG_SLIP_IN_PLACE, true);
    if (kc_get(kc_buffer_span(slip), KC_TAG_SOURCE).data)
        add_written(current->request->path.data);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void put_written(struct kc_recording *recording)
{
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
            kc_put_text(&recording->slip, KC_TAG_FILE, paths[i]);
            kc_put(&recording->slip, KC_TAG_TEXT, kc_buffer_span(&text));
        }
    }
}

void kc_recording_end(struct kc_recording *recording, const struct kc_result *result)
{
    if (!recording->request)
        return;
    bool is_kernel = recording->request->kind == KC_SPEC_NVRTC;
    if (is_kernel || (result && recording->request->manifest_entry.size > 0)) {
        KC_BUFFER(failure); /* the caller is yet to read it */
        kc_buffer_append(&failure, kc_span_text(kc_error_message()));
        put_written(recording);
        if (!result && recording->request->verbatim)
            kc_put_number(&recording->slip, KC_TAG_SLIP_MAY_FAIL, true);
        if (is_kernel && result && *kc_result_toolchain(result))
            kc_put_text(&recording->slip, KC_TAG_TOOLCHAIN, kc_result_toolchain(result));
        leave_slip(&recording->slip);
        kc_error_set("%s", kc_buffer_text(&failure));
    }
    current = NULL;
    kc_buffer_deinit(&recording->slip);
    kc_map_free_values(&recording->written);
}

int kc_request_set_manifest_entry(struct kc_request *request, const char *json,
                                  const char *except_folder)
{
    if (request->kind != KC_SPEC_RECIPE || !json)
        return kc_fail(KC_EINVAL, "a manifest's entry is a text in JSON, and only for a recipe");
    kc_buffer_truncate(&request->manifest_entry, 0);
    kc_buffer_truncate(&request->kept_from_manifest, 0);
    kc_buffer_append(&request->manifest_entry, kc_span_text(json));
    if (except_folder)
        kc_buffer_printf(&request->kept_from_manifest, "%s/", except_folder);
    return request->kept_from_manifest.failed ? kc_fail_memory()
                                              : kc_buffer_check(&request->manifest_entry);
}
