#include "client/lib/core/request.h"

#include "common/base/error.h"
#include "common/fs/paths.h"

static int check_size(size_t size)
{
    if (size > KC_MAX_SOURCE_BYTES)
        return kc_fail(KC_ELIMIT, "the source is past the limit of %zu MiB",
                       KC_MAX_SOURCE_BYTES >> 20);
    return 0;
}

static int missing(const char *what)
{
    return kc_fail(KC_EINVAL, "%s is NULL or empty", what);
}

static int new_request(struct kc_request **out, enum kc_spec_kind kind, const char *path,
                       const void *source, size_t size)
{
    if (!path || !*path)
        return missing("the name of a request");
    if (!source && size > 0)
        return missing("the source");
    KC_CLEANUP(kc_request_freep) struct kc_request *request = calloc(1, sizeof(*request));
    int rc = request ? check_size(size) : kc_fail_memory();
    if (rc < 0)
        return rc;

    request->kind = kind;
    request->counts_as = kind == KC_SPEC_NVRTC ? KC_KIND_NVRTC : KC_KIND_COMMAND;
    kc_buffer_append(&request->source, KC_SPAN(source, size));
    if (kind == KC_SPEC_NVRTC)
        rc = kc_path_absolute(&request->path, path);
    else
        kc_buffer_append(&request->path, kc_span_text(path));
    if (rc == 0 && (request->path.failed || request->source.failed))
        rc = kc_fail_memory();
    if (rc == 0)
        *out = KC_TAKE(request);
    return rc;
}

int kc_request_new(struct kc_request **out, const char *path, const void *source, size_t size)
{
    return new_request(out, KC_SPEC_NVRTC, path, source, size);
}

int kc_request_new_file(struct kc_request **out, const char *path)
{
    int rc = new_request(out, KC_SPEC_NVRTC, path, NULL, 0);
    if (rc == 0)
        (*out)->source_is_on_disk = true;
    return rc;
}

int kc_request_new_recipe(struct kc_request **out, const char *name, const void *recipe,
                          size_t size)
{
    return new_request(out, KC_SPEC_RECIPE, name, recipe, size);
}

int kc_request_new_verbatim(struct kc_request **out, const char *name, const void *source,
                            size_t size)
{
    int rc = new_request(out, KC_SPEC_RECIPE, name, source, size); /* which keeps the name */
    if (rc == 0) {
        (*out)->kind = KC_SPEC_NVRTC;
        (*out)->counts_as = KC_KIND_NVRTC;
        (*out)->verbatim = true;
    }
    return rc;
}

void kc_request_free(struct kc_request *request)
{
    if (!request)
        return;
    kc_buffer_deinit(&request->path);
    kc_buffer_deinit(&request->source);
    kc_buffer_deinit(&request->options);
    kc_buffer_deinit(&request->expressions);
    kc_buffer_deinit(&request->headers);
    kc_buffer_deinit(&request->nvrtc);
    kc_buffer_deinit(&request->manifest_entry);
    kc_buffer_deinit(&request->manifest_except);
    kc_buffer_deinit(&request->working_folder);
    kc_buffer_deinit(&request->nvcc);
    kc_buffer_deinit(&request->nvcc_environment);
    kc_folders_deinit(&request->folders);
    kc_buffer_deinit(&request->copies);
    kc_buffer_deinit(&request->parent.except);
    free(request);
}

int kc_request_resolve(const struct kc_request *request, struct kc_buffer *out, const char *path)
{
    KC_BUFFER(joined);
    if (path[0] != '/' && request->working_folder.size > 0)
        kc_buffer_printf(&joined, "%s/", request->working_folder.data);
    kc_buffer_append(&joined, kc_span_text(path));
    return joined.failed ? kc_fail_memory() : kc_path_absolute(out, kc_buffer_text(&joined));
}

int kc_request_add_option(struct kc_request *request, const char *option)
{
    if (!option)
        return missing("an option");
    kc_put_text(&request->options, KC_TAG_OPTION, option);
    return kc_buffer_check(&request->options);
}

int kc_request_add_name(struct kc_request *request, const char *expression)
{
    if (!expression || !*expression)
        return missing("a name expression");
    kc_put_text(&request->expressions, KC_TAG_EXPRESSION, expression);
    return kc_buffer_check(&request->expressions);
}

int kc_request_add_header(struct kc_request *request, const char *name, const void *text,
                          size_t size)
{
    if (!name || !*name || (!text && size > 0))
        return missing("a header or its name");
    int rc = check_size(size);
    if (rc < 0)
        return rc;
    kc_put_text(&request->headers, KC_TAG_HEADER_NAME, name);
    kc_put(&request->headers, KC_TAG_HEADER_TEXT, KC_SPAN(text ? text : "", size));
    return kc_buffer_check(&request->headers);
}

int kc_request_add_folder(struct kc_request *request, const char *fixed_name, const char *path)
{
    if (!fixed_name || !path || !*path)
        return missing("a folder or its name");
    if (!kc_folders_is_name(fixed_name))
        return kc_fail(KC_EINVAL, "'%s' is not a word of letters, digits, - and _", fixed_name);
    KC_BUFFER(real);
    int rc = kc_path_absolute(&real, path);
    return rc < 0 ? rc : kc_folders_add(&request->folders, fixed_name, kc_buffer_span(&real));
}

int kc_request_add_copy(struct kc_request *request, const unsigned char sha256[32])
{
    if (request->kind != KC_SPEC_RECIPE)
        return kc_fail(KC_EINVAL, "only a recipe's artifact has a part named sha256");
    if (!sha256)
        return missing("a digest");
    kc_put(&request->copies, KC_TAG_COPY, KC_SPAN((const char *)sha256, 32));
    return kc_buffer_check(&request->copies);
}

int kc_request_set_arch(struct kc_request *request, const char *arch)
{
    return arch ? kc_arch_parse(&request->arch, arch) : missing("the architecture");
}

int kc_request_set_nvrtc(struct kc_request *request, const char *path)
{
    if (!path || !*path)
        return missing("the path of NVRTC");
    kc_buffer_truncate(&request->nvrtc, 0);
    return kc_path_absolute(&request->nvrtc, path);
}

int kc_request_set_output(struct kc_request *request, enum kc_output output)
{
    if ((unsigned)output > KC_OUTPUT_LTOIR)
        return kc_fail(KC_EINVAL, "%d is no kind of output", output);
    request->output = output;
    return 0;
}

void kc_request_set_timeout_ms(struct kc_request *request, uint64_t timeout_ms)
{
    request->wait.timeout_ms = timeout_ms;
}

void kc_request_on_wait(struct kc_request *request, kc_wait_fn *callback, void *context)
{
    request->wait.on_wait = callback;
    request->wait.context = context;
}
