#include "client/lib/nvrtc/nvcc_inputs.h"

#include <stdio.h>

#include "common/base/error.h"
#include "common/cuda/source_text.h"
#include "common/fs/paths.h"

#define NAME_VARIABLE "__kerncache_name_"

static bool can_be_quoted(const char *path)
{
    return !strpbrk(path, "\"\n\r");
}

bool kc_nvcc_reads_in_place(const struct kc_source *source)
{
    const struct kc_request *request = source->call.request;
    return request->source_is_on_disk && request->headers.size == 0 &&
           can_be_quoted(request->path.data);
}

void kc_nvcc_put_pre_include(struct kc_buffer *out, const struct kc_source *source,
                             const char *name)
{
    KC_BUFFER(path);
    out->failed |= kc_request_resolve(source->call.request, &path, name) < 0;
    kc_buffer_append(out,
                     kc_span_text(access(kc_buffer_text(&path), F_OK) == 0 ? path.data : name));
}

static int append_text(struct kc_buffer *out, struct kc_span text, const char *name)
{
    int rc = kc_text_prepare(&text, name);
    kc_text_put_line_directive(out, name);
    kc_buffer_append(out, text);
    kc_buffer_append(out, kc_span_text("\n\n"));
    return rc;
}

static int write_headers(const struct kc_scratch *scratch, struct kc_span fields)
{
    KC_FIELDS_EACH (name, fields, KC_TAG_HEADER_NAME) {
        if (name.data[0] == '/' || strstr(name.data, "../"))
            return kc_fail(KC_EBUILD,
                           "error: the source needs nvcc, which cannot be given a header from "
                           "memory by the name %s",
                           name.data);
        KC_BUFFER(path);
        KC_BUFFER(text);
        kc_buffer_printf(&path, KC_NVCC_HEADERS "/%s", name.data);
        int rc = append_text(&text, kc_get(name_rest, KC_TAG_HEADER_TEXT), name.data);
        if (rc < 0 || (rc = kc_buffer_check(&path)) < 0 || (rc = kc_buffer_check(&text)) < 0 ||
            (rc = kc_scratch_write(scratch, path.data, kc_buffer_span(&text))) < 0)
            return rc;
    }
    return 0;
}

/* Taking an address instantiates a template, and the PTX then shows whose address it is. */
static void append_names(struct kc_buffer *text, struct kc_span fields)
{
    size_t number = 0;
    KC_FIELDS_EACH (expression, fields, KC_TAG_EXPRESSION) {
        kc_text_put_line_directive(text, "name expression");
        kc_buffer_printf(text,
                         "extern \"C\" { __KERNCACHE_SPACE const void *" NAME_VARIABLE
                         "%zu = (const void *)(%s); }\n",
                         number++, expression.data);
    }
}

static int write_main(const struct kc_scratch *scratch, const struct kc_source *source)
{
    KC_BUFFER(text);
    KC_FIELDS_EACH (option, kc_buffer_span(&source->options.nvcc), KC_TAG_OPTION) {
        const char *header = kc_text_after(option.data, KC_PRE_INCLUDE_OPTION);
        if (!header)
            continue;
        kc_buffer_printf(&text, "#include \"");
        kc_nvcc_put_pre_include(&text, source, header);
        kc_buffer_printf(&text, "\"\n");
    }
    int rc = 0;
    if (kc_nvcc_reads_in_place(source))
        kc_buffer_printf(&text, "#include \"%s\"\n", source->call.request->path.data);
    else
        rc = append_text(&text, source->call.spec.source, source->call.request->path.data);
    append_names(&text, source->call.spec.fields);
    if (rc < 0 || (rc = kc_buffer_check(&text)) < 0)
        return rc;
    return kc_scratch_write(scratch, KC_NVCC_MAIN, kc_buffer_span(&text));
}

int kc_nvcc_write_inputs(const struct kc_scratch *scratch, const struct kc_source *source)
{
    int rc = write_headers(scratch, source->call.spec.fields);
    return rc < 0 ? rc : write_main(scratch, source);
}

/* Its variable reads ".global .align 8 .u64 NAME = kernel;" or "... = generic(variable);". */
static struct kc_span find_lowered_name(const char *ptx, size_t number)
{
    char variable[64];
    snprintf(variable, sizeof(variable), " " NAME_VARIABLE "%zu = ", number);
    const char *value = strstr(ptx, variable);
    if (!value)
        return KC_SPAN("", 0);
    value += strlen(variable);
    if (kc_text_after(value, "generic("))
        value += strlen("generic(");
    return KC_SPAN(value, strcspn(value, ");\n"));
}

int kc_nvcc_take_names(struct kc_buffer *names, struct kc_buffer *clean_ptx, const char *ptx,
                       struct kc_span spec_fields)
{
    size_t number = 0;
    KC_FIELDS_EACH (expression, spec_fields, KC_TAG_EXPRESSION) {
        struct kc_span lowered = find_lowered_name(ptx, number++);
        if (lowered.size == 0 || strchr("0123456789", lowered.data[0]))
            return kc_fail(KC_EBUILD, "error: '%s' names no kernel or variable", expression.data);
        kc_put(names, KC_TAG_EXPRESSION, expression);
        kc_put(names, KC_TAG_LOWERED, lowered);
    }

    /* Debug info refers to those variables, so they stay, but empty and private. */
    for (size_t size; *ptx; ptx += size) {
        size = strcspn(ptx, "\n");
        size += ptx[size] == '\n';
        const char *variable =
            memmem(ptx, size, ".u64 " NAME_VARIABLE, strlen(".u64 " NAME_VARIABLE));
        const char *end =
            variable ? memmem(variable, size - (size_t)(variable - ptx), " = ", 3) : NULL;
        if (end)
            kc_buffer_printf(clean_ptx, ".global .align 8 %.*s;\n", (int)(end - variable),
                             variable);
        else
            kc_buffer_append(clean_ptx, KC_SPAN(ptx, size));
    }
    return names->failed ? kc_fail_memory() : kc_buffer_check(clean_ptx);
}

void kc_nvcc_put_log(struct kc_buffer *out, const struct kc_source *source, const char *log)
{
    static const char includer[] = " from " KC_NVCC_MAIN ":";
    for (size_t size; *log; log += size) {
        size = strcspn(log, "\n");
        size += log[size] == '\n';
        const char *path = memmem(log, size, KC_NVCC_MAIN, strlen(KC_NVCC_MAIN));
        if (!path) {
            kc_buffer_append(out, KC_SPAN(log, size));
        } else if (!memmem(log, size, includer, strlen(includer))) {
            const char *rest = path + strlen(KC_NVCC_MAIN);
            kc_buffer_printf(out, "%.*s%s%.*s", (int)(path - log), log,
                             kc_path_base(source->call.request->path.data),
                             (int)(log + size - rest), rest);
        } else if (log[0] == ' ' && out->size > 2 && out->data[out->size - 2] == ',') {
            out->data[out->size - 2] = ':'; /* the chain of includers now ends a line earlier */
        }
    }
}
