#include "client/lib/nvrtc/record_source.h"

#include <stdio.h>

#include "client/lib/gpu/gpu.h"
#include "client/lib/nvrtc/nvcc_options.h"
#include "client/lib/nvrtc/own_nvrtc.h"
#include "common/cuda/allowed_options.h"

/* A file that was there before the job is named, so that the manifest follows its edits. */
static void put_source(struct kc_recording *recording)
{
    const struct kc_request *request = recording->request;
    KC_BUFFER(text);
    struct kc_stamp stamp = {0};
    kc_put(&recording->fields, KC_TAG_PATH, kc_buffer_span(&request->path));
    if (request->verbatim) {
        kc_put_number(&recording->fields, KC_TAG_SLIP_VERBATIM, true);
        kc_put(&recording->fields, KC_TAG_SOURCE, kc_buffer_span(&request->source));
        return;
    }
    bool is_there = kc_stamp_load(&stamp, request->path.data, &text, KC_MAX_SOURCE_BYTES) == 0 &&
                    stamp.state == KC_FILE_REGULAR;
    struct kc_span source = kc_buffer_span(request->source_is_on_disk ? &text : &request->source);
    if (is_there ? kc_recording_is_written(recording, request->path.data, &stamp) ||
                       !kc_span_equal(source, kc_buffer_span(&text))
                 : !request->source_is_on_disk)
        kc_put(&recording->fields, KC_TAG_SOURCE, source);
}

static void add_made(struct kc_recording *recording, const struct kc_translation *options)
{
    const struct kc_request *request = recording->request;
    struct kc_span words = kc_buffer_span(&options->nvrtc);
    bool is_in_key = request->verbatim || kc_options_want_debug_info(words);
    kc_recording_add_made(recording, kc_buffer_text(&request->path), is_in_key);
    KC_FIELDS_EACH (option, words, KC_TAG_OPTION) {
        const char *folder = kc_text_after(option.data, KC_FOLDER_OPTION);
        KC_BUFFER(real);
        if (folder && kc_request_resolve(request, &real, folder) == 0)
            kc_recording_add_made(recording, real.data, is_in_key);
    }
    KC_FIELDS_EACH (option, kc_buffer_span(&request->options), KC_TAG_OPTION)
        kc_recording_add_made(recording, strchrnul(option.data, '/'), true);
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

/* What the request leaves to its environment, which a login node does not share. */
static void put_environment(struct kc_buffer *fields, const struct kc_request *request,
                            const struct kc_translation *options)
{
    KC_CLEANUP(kc_freep) char *folder = NULL;
    if (request->verbatim)
        folder = get_current_dir_name(); /* as debug info would spell it */
    else if (has_relative_path(kc_buffer_span(&options->nvrtc)))
        folder = getcwd(NULL, 0);
    if (folder)
        kc_put_text(fields, KC_TAG_WORKING_FOLDER, folder);

    struct kc_own_nvrtc own = {0};
    unsigned driver;
    if (kc_own_nvrtc_find(&own, kc_buffer_text(&request->nvrtc)) == 0 && own.install.version) {
        kc_put(fields, KC_TAG_SLIP_NVRTC, kc_buffer_span(&own.install.library));
    } else if ((driver = kc_gpu_driver_version())) {
        char text[24];
        snprintf(text, sizeof(text), "%u.%u", driver / 1000, driver % 1000 / 10);
        kc_put_text(fields, KC_TAG_DRIVER, text);
    }
    kc_nvrtc_install_deinit(&own.install);

    struct kc_arch arch = request->arch.number ? request->arch
                          : request->verbatim  ? (struct kc_arch){0}
                                               : options->arch;
    if (arch.number || kc_gpu_default_arch(&arch) == 0)
        kc_put_text(fields, KC_TAG_ARCH, arch.name);
}

void kc_recording_begin_source(struct kc_recording *recording, const struct kc_request *request,
                               const char *added)
{
    if (!kc_recording_begin(recording, request))
        return;
    struct kc_buffer *fields = &recording->fields;
    KC_CLEANUP(kc_translation_deinit) struct kc_translation options = {0};
    kc_options_translate(&options, kc_buffer_span(&request->options)); /* the request reports it */
    add_made(recording, &options);
    put_source(recording);
    put_environment(fields, request, &options);
    if (request->output != KC_OUTPUT_CUBIN)
        kc_put_text(fields, KC_TAG_OUTPUT, kc_output_name(request->output));
    kc_buffer_append(fields, kc_buffer_span(&request->options));
    kc_buffer_append(fields, kc_buffer_span(&request->headers));
    KC_FIELDS_EACH (expression, kc_buffer_span(&request->expressions), KC_TAG_EXPRESSION) {
        kc_put(fields, KC_TAG_EXPRESSION, expression);
        if (added && strcmp(expression.data, added) == 0)
            added = NULL;
    }
    if (added)
        kc_put_text(fields, KC_TAG_EXPRESSION, added);
    kc_recording_save(recording);
}

void kc_recording_see_nvcc(const char *path, const char *const *environment, bool in_place)
{
    struct kc_recording *current = kc_recording_current();
    if (!current)
        return;
    struct kc_buffer *fields = &current->fields;
    kc_put_text(fields, KC_TAG_SLIP_NVCC, path);
    for (; *environment; environment++)
        kc_put_text(fields, KC_TAG_SLIP_VARIABLE, *environment);
    if (!in_place)
        return;
    kc_put_number(fields, KC_TAG_SLIP_IN_PLACE, true);
    if (kc_get(kc_buffer_span(fields), KC_TAG_SOURCE).data)
        kc_recording_add_written(current, current->request->path.data);
}

void kc_recording_end_source(struct kc_recording *recording, const struct kc_result *result)
{
    if (!recording->request)
        return;
    kc_recording_put_written(recording);
    if (!result && recording->request->verbatim)
        kc_put_number(&recording->fields, KC_TAG_SLIP_MAY_FAIL, true);
    if (result && *kc_result_toolchain(result))
        kc_put_text(&recording->fields, KC_TAG_TOOLCHAIN, kc_result_toolchain(result));
    kc_recording_save(recording);
    kc_recording_end(recording);
}
