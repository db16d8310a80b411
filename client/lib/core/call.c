#include "client/lib/core/call.h"

#include "client/lib/gpu/gpu.h"
#include "client/lib/nvrtc/options.h"
#include "common/base/error.h"
#include "common/cuda/allowed_options.h"
#include "common/fs/paths.h"

int kc_call_read_source(struct kc_buffer *out, const char *path)
{
    static const char *const troubles[] = {
        [KC_FILE_ABSENT] = "No such file or directory",
        [KC_FILE_FOLDER] = "Is a directory",
        [KC_FILE_UNREADABLE] = "Permission denied",
        [KC_FILE_SPECIAL] = "it is a FIFO or a device, not a regular file",
    };
    struct kc_stamp stamp;
    int rc = kc_stamp_load(&stamp, path, out, KC_MAX_SOURCE_BYTES);
    if (rc == 0 && stamp.state != KC_FILE_REGULAR)
        return kc_fail(KC_EBUILD, "cannot read %s: %s", path, troubles[stamp.state]);
    return rc;
}

static int put_source(struct kc_call *call, bool real_paths)
{
    const struct kc_request *request = call->request;
    const char *path = request->path.data;
    KC_BUFFER(name);
    if (!real_paths) {
        kc_folders_add(&call->folders, "source", KC_SPAN(path, kc_path_folder_size(path)));
        kc_buffer_append(&name, kc_span_text(KC_FIXED_ROOT "source/"));
    }
    kc_buffer_append(&name, kc_span_text(real_paths ? path : kc_path_base(path)));
    kc_put(&call->spec_fields, KC_TAG_NAME, kc_buffer_span(&name));

    KC_BUFFER(text);
    int rc = request->source_is_on_disk ? kc_call_read_source(&text, path) : 0;
    kc_put(&call->spec_fields, KC_TAG_SOURCE,
           kc_buffer_span(request->source_is_on_disk ? &text : &request->source));
    return rc < 0 ? rc : kc_buffer_check(&name);
}

static int put_options_and_arch(struct kc_call *call, bool real_paths)
{
    const struct kc_request *request = call->request;
    struct kc_arch arch = call->options.arch;
    int rc = kc_options_fix(&call->spec_fields, request, kc_buffer_span(&call->options.nvrtc),
                            real_paths ? NULL : &call->folders);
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
    KC_FIELDS_EACH (folder, kc_buffer_span(&call->nvrtc.install.folders), KC_TAG_FOLDER) {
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

static int put_translated(struct kc_call *call)
{
    int rc = kc_options_translate(&call->options, kc_buffer_span(&call->request->options));
    bool real_paths = kc_options_want_debug_info(kc_buffer_span(&call->options.nvrtc));
    if (rc == 0)
        rc = put_source(call, real_paths);
    return rc < 0 ? rc : put_options_and_arch(call, real_paths);
}

/* The working directory is left out where it cannot reach the output, so that any other hits. */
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

static int describe_source(struct kc_call *call, const char *expression)
{
    const struct kc_request *request = call->request;
    int rc = request->daemon_chooses
                 ? 0
                 : kc_own_nvrtc_find(&call->nvrtc, kc_buffer_text(&request->nvrtc));
    if (rc == 0)
        rc = request->verbatim ? put_verbatim(call) : put_translated(call);
    if (rc < 0)
        return rc;
    kc_put_number(&call->spec_fields, KC_TAG_OUTPUT, request->output);
    put_expressions(call, expression);
    kc_buffer_append(&call->spec_fields, kc_buffer_span(&request->headers));

    const struct kc_nvrtc_install *install = &call->nvrtc.install;
    if (install->version == 0) {
        kc_put_number(&call->message, KC_TAG_DRIVER,
                      request->daemon_chooses ? request->driver : kc_gpu_driver_version());
        return 0;
    }
    kc_own_nvrtc_put(&call->nvrtc, &call->message);
    kc_folders_add(&call->folders, kc_path_base(KC_FIXED_LIBRARY),
                   kc_buffer_span(&install->library));
    kc_folders_add(&call->folders, kc_path_base(KC_FIXED_BUILTINS),
                   kc_buffer_span(&install->builtins));
    return kc_folders_add_toolkit(&call->folders, kc_buffer_span(&install->folders));
}

static void describe_recipe(struct kc_call *call)
{
    const struct kc_request *request = call->request;
    kc_put(&call->spec_fields, KC_TAG_NAME, kc_buffer_span(&request->path));
    kc_put(&call->spec_fields, KC_TAG_SOURCE, kc_buffer_span(&request->source));
    kc_buffer_append(&call->folders.pairs, kc_buffer_span(&request->folders.pairs));
    kc_buffer_append(&call->message, kc_buffer_span(&request->copies));
}

int kc_call_init(struct kc_call *call, const struct kc_request *request, const char *expression)
{
    *call = (struct kc_call){.request = request, .folders.working = request->working_folder.data};
    kc_exchange_init(&call->exchange, request);
    call->exchange.folders = &call->folders;
    call->exchange.nvrtc = &call->nvrtc;

    int rc = kc_exchange_knock(&call->exchange);
    if (rc < 0)
        return rc;
    kc_put_number(&call->spec_fields, KC_TAG_KIND, request->kind);
    if (request->kind == KC_SPEC_NVRTC)
        rc = describe_source(call, expression);
    else
        describe_recipe(call);
    if (rc < 0)
        return rc;
    if (call->spec_fields.failed || call->folders.pairs.failed || request->options.failed ||
        request->expressions.failed || request->headers.failed)
        return kc_fail_memory();

    /* The daemon checks too, but this refuses a request before it is sent. */
    rc = kc_spec_parse(&call->spec, kc_buffer_span(&call->spec_fields));
    if (rc < 0)
        return rc;
    if (request->background)
        kc_put_number(&call->message, KC_TAG_BACKGROUND, true);
    if (request->explain)
        kc_put_number(&call->message, KC_TAG_EXPLAIN, true);
    kc_put(&call->message, KC_TAG_SPEC, call->spec.fields);
    return kc_buffer_check(&call->message);
}

void kc_call_deinit(struct kc_call *call)
{
    kc_exchange_deinit(&call->exchange);
    kc_nvrtc_install_deinit(&call->nvrtc.install);
    kc_translation_deinit(&call->options);
    kc_folders_deinit(&call->folders);
    kc_buffer_deinit(&call->spec_fields);
    kc_buffer_deinit(&call->message);
}

int kc_call_look_up(struct kc_call *call, struct kc_message *answer)
{
    KC_BUFFER(tail);
    if (call->no_build)
        kc_put_number(&tail, KC_TAG_NO_BUILD, true);
    int rc = kc_exchange_run(&call->exchange, KC_MSG_LOOKUP, kc_buffer_span(&call->message),
                             kc_buffer_span(&tail), answer);
    if (rc < 0 || answer->type == KC_MSG_LEASE)
        return rc;
    rc = answer->type == KC_MSG_RESULT ? 0 : kc_get_error(answer->body);
    bool will_ask_again = rc == KC_ENOENT && call->no_build && !call->request->explain;
    if (call->request->kind == KC_SPEC_NVRTC && call->nvrtc.install.version == 0 && !will_ask_again)
        kc_folders_add_toolkit(&call->folders, answer->body);
    if (rc == 0)
        return 0;
    kc_exchange_deinit(&call->exchange); /* the daemon hangs up after an error */
    return kc_call_fail(call, rc);
}

void kc_call_list_folders(const struct kc_call *call, struct kc_buffer *out)
{
    const char *source = call->request->path.data;
    kc_put(out, KC_TAG_FOLDER, KC_SPAN(source, KC_MAX(kc_path_folder_size(source), (size_t)1)));
    KC_FIELDS_EACH (option, kc_buffer_span(&call->options.nvrtc), KC_TAG_OPTION) {
        const char *folder = kc_text_after(option.data, KC_FOLDER_OPTION);
        KC_BUFFER(real);
        if (folder)
            out->failed |= kc_request_resolve(call->request, &real, folder) < 0;
        if (real.size > 0)
            kc_put(out, KC_TAG_FOLDER, kc_buffer_span(&real));
    }
}

int kc_call_fail(const struct kc_call *call, int rc)
{
    KC_BUFFER(text);
    kc_folders_map_text(&call->folders, &text, kc_error_message());
    return text.failed ? rc : kc_fail(rc, "%s", kc_buffer_text(&text));
}
