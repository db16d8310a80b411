#include "client/lib/nvrtc/source.h"

#include <stdio.h>

#include "client/lib/files/job_folders.h"
#include "client/lib/gpu/gpu.h"
#include "common/base/error.h"
#include "common/cuda/allowed_options.h"
#include "common/fs/paths.h"

int kc_source_read(struct kc_buffer *out, const char *path)
{
    static const char *const causes[] = {
        [KC_FILE_ABSENT] = "No such file or directory",
        [KC_FILE_FOLDER] = "Is a directory",
        [KC_FILE_UNREADABLE] = "Permission denied",
        [KC_FILE_SPECIAL] = "it is a FIFO or a device, not a regular file",
    };
    struct kc_stamp stamp;
    int rc = kc_stamp_load(&stamp, path, out, KC_MAX_SOURCE_BYTES);
    if (rc == 0 && stamp.state != KC_FILE_REGULAR)
        return kc_fail(KC_EBUILD, "cannot read %s: %s", path, causes[stamp.state]);
    return rc;
}

/* Debug info keeps real paths, but for those that no other run would have. */
static bool is_temporary(const char *path)
{
    return kc_path_temporary_size(path, kc_job_start_ms()) > 0;
}

static int put_name_and_text(struct kc_call *call, bool real_paths)
{
    const struct kc_request *request = call->request;
    const char *path = request->path.data;
    KC_BUFFER(name);
    real_paths = real_paths && !is_temporary(path);
    if (!real_paths) {
        kc_folders_add(&call->folders, "source", KC_SPAN(path, kc_path_folder_size(path)));
        kc_buffer_append(&name, kc_span_text(KC_FIXED_ROOT "source/"));
    }
    kc_buffer_append(&name, kc_span_text(real_paths ? path : kc_path_base(path)));
    kc_put(&call->spec_fields, KC_TAG_NAME, kc_buffer_span(&name));

    KC_BUFFER(text);
    int rc = request->source_is_on_disk ? kc_source_read(&text, path) : 0;
    kc_put(&call->spec_fields, KC_TAG_SOURCE,
           kc_buffer_span(request->source_is_on_disk ? &text : &request->source));
    return rc < 0 ? rc : kc_buffer_check(&name);
}

static int put_folder(struct kc_buffer *word, struct kc_call *call, const char *path,
                      bool real_paths, unsigned number)
{
    KC_BUFFER(real);
    int rc = kc_request_resolve(call->request, &real, path);
    if (rc < 0 || (real_paths && !is_temporary(real.data))) {
        kc_buffer_append(word, kc_buffer_span(&real));
        return rc;
    }
    char name[24];
    snprintf(name, sizeof(name), "include-%u", number);
    kc_buffer_printf(word, KC_FIXED_ROOT "%s", name);
    return kc_folders_add(&call->folders, name, kc_buffer_span(&real));
}

static int put_options(struct kc_call *call, struct kc_span options, bool real_paths)
{
    struct kc_buffer *out = &call->spec_fields;
    KC_BUFFER(word);
    unsigned folder_count = 0;
    KC_FIELDS_EACH (option, options, KC_TAG_OPTION) {
        const char *folder = kc_text_after(option.data, KC_FOLDER_OPTION);
        const char *header = kc_text_after(option.data, KC_PRE_INCLUDE_OPTION);
        int rc = 0;
        kc_buffer_truncate(&word, 0);
        if (folder) {
            kc_buffer_append(&word, kc_span_text("-I"));
            rc = put_folder(&word, call, folder, real_paths, folder_count++);
        } else if (header) {
            kc_buffer_append(&word, kc_span_text(KC_PRE_INCLUDE_OPTION));
            kc_folders_to_fixed(&call->folders, &word, header);
        } else {
            kc_buffer_append(&word, option);
        }
        if (rc < 0 || (rc = kc_buffer_check(&word)) < 0)
            return rc;
        kc_put(out, KC_TAG_OPTION, kc_buffer_span(&word));
    }
    kc_put_text(out, KC_TAG_OPTION, "-I" KC_FIXED_STANDARD); /* after the caller's own */
    return kc_buffer_check(out);
}

static int put_options_and_arch(struct kc_source *source, bool real_paths)
{
    struct kc_call *call = &source->call;
    const struct kc_request *request = call->request;
    struct kc_arch arch = source->options.arch;
    int rc = put_options(call, kc_buffer_span(&source->options.nvrtc), real_paths);
    if (rc < 0)
        return rc;
    if (arch.number && request->arch.number && strcmp(arch.name, request->arch.name) != 0)
        return kc_fail(KC_EINVAL, "the architecture is %s, but an option says %s",
                       request->arch.name, arch.name);
    if (request->arch.number)
        arch = request->arch;
    else if (!arch.number && (rc = kc_gpu_default_arch(&arch)) < 0)
        return rc;

    /* A debugger should find the toolkit's headers too. */
    KC_FIELDS_EACH (folder, kc_buffer_span(&source->nvrtc.install.folders), KC_TAG_FOLDER) {
        char *option =
            real_paths ? kc_put_room(&call->spec_fields, KC_TAG_OPTION, folder.size + 2) : NULL;
        if (option)
            memcpy(mempcpy(option, "-I", 2), folder.data, folder.size);
    }
    kc_put_text(&call->spec_fields, KC_TAG_ARCH, arch.name);
    return 0;
}

static void put_expressions(struct kc_call *call, const char *added)
{
    struct kc_span expressions = kc_buffer_span(&call->request->expressions);
    kc_buffer_append(&call->spec_fields, expressions);
    KC_FIELDS_EACH (expression, expressions, KC_TAG_EXPRESSION)
        if (added && strcmp(expression.data, added) == 0)
            return;
    if (added)
        kc_put_text(&call->spec_fields, KC_TAG_EXPRESSION, added);
}

static int put_translated(struct kc_source *source)
{
    struct kc_call *call = &source->call;
    int rc = kc_options_translate(&source->options, kc_buffer_span(&call->request->options));
    bool real_paths = kc_options_want_debug_info(kc_buffer_span(&source->options.nvrtc));
    if (rc == 0)
        rc = put_name_and_text(call, real_paths);
    return rc < 0 ? rc : put_options_and_arch(source, real_paths);
}

/* The working directory is left out where it cannot reach the output, so another directory hits. */
static int put_verbatim(struct kc_call *call)
{
    const struct kc_request *request = call->request;
    struct kc_span options = kc_buffer_span(&request->options);
    KC_CLEANUP(kc_freep) char *folder = NULL;
    if ((kc_options_want_debug_info(options) || kc_options_want_ltoir(options)) &&
        !(folder = call->folders.working ? strdup(call->folders.working) : get_current_dir_name()))
        return kc_fail(KC_EIO, "cannot find the working directory: %m");
    kc_put_text(&call->spec_fields, KC_TAG_WORKING_FOLDER, folder ? folder : "");
    kc_put(&call->spec_fields, KC_TAG_NAME, kc_buffer_span(&request->path));
    kc_put(&call->spec_fields, KC_TAG_SOURCE, kc_buffer_span(&request->source));
    kc_buffer_append(&call->spec_fields, options);
    kc_put_text(&call->spec_fields, KC_TAG_ARCH, request->arch.name);
    return 0;
}

static int describe(struct kc_source *source, const char *expression)
{
    struct kc_call *call = &source->call;
    const struct kc_request *request = call->request;
    int rc = request->daemon_chooses
                 ? 0
                 : kc_own_nvrtc_find(&source->nvrtc, kc_buffer_text(&request->nvrtc));
    if (rc == 0)
        rc = request->verbatim ? put_verbatim(call) : put_translated(source);
    if (rc < 0)
        return rc;
    kc_put_number(&call->spec_fields, KC_TAG_OUTPUT, request->output);
    put_expressions(call, expression);
    kc_buffer_append(&call->spec_fields, kc_buffer_span(&request->headers));

    const struct kc_nvrtc_install *install = &source->nvrtc.install;
    if (install->version == 0) {
        call->uses_daemon_toolkit = true;
        kc_put_number(&call->message, KC_TAG_DRIVER,
                      request->daemon_chooses ? request->driver : kc_gpu_driver_version());
        return 0;
    }
    kc_own_nvrtc_put(&source->nvrtc, &call->message);
    kc_folders_add(&call->folders, kc_path_base(KC_FIXED_LIBRARY),
                   kc_buffer_span(&install->library));
    kc_folders_add(&call->folders, kc_path_base(KC_FIXED_BUILTINS),
                   kc_buffer_span(&install->builtins));
    return kc_folders_add_toolkit(&call->folders, kc_buffer_span(&install->folders));
}

static int confirm_nvrtc(struct kc_exchange *exchange)
{
    return kc_own_nvrtc_confirm(&KC_CONTAINER(exchange, struct kc_source, call.exchange)->nvrtc);
}

int kc_source_init(struct kc_source *source, const struct kc_request *request,
                   const char *expression)
{
    *source = (struct kc_source){0};
    int rc = kc_call_init(&source->call, request);
    source->call.exchange.after_send = confirm_nvrtc;
    if (rc == 0)
        rc = describe(source, expression);
    if (rc == 0 &&
        (request->options.failed || request->expressions.failed || request->headers.failed))
        rc = kc_fail_memory();
    return rc < 0 ? rc : kc_call_finish_message(&source->call);
}

void kc_source_deinit(struct kc_source *source)
{
    kc_call_deinit(&source->call);
    kc_nvrtc_install_deinit(&source->nvrtc.install);
    kc_translation_deinit(&source->options);
}

void kc_source_list_folders(const struct kc_source *source, struct kc_buffer *out)
{
    const char *path = source->call.request->path.data;
    kc_put(out, KC_TAG_FOLDER, KC_SPAN(path, KC_MAX(kc_path_folder_size(path), (size_t)1)));
    KC_FIELDS_EACH (option, kc_buffer_span(&source->options.nvrtc), KC_TAG_OPTION) {
        const char *folder = kc_text_after(option.data, KC_FOLDER_OPTION);
        KC_BUFFER(real);
        if (folder)
            out->failed |= kc_request_resolve(source->call.request, &real, folder) < 0;
        if (real.size > 0)
            kc_put(out, KC_TAG_FOLDER, kc_buffer_span(&real));
    }
}
