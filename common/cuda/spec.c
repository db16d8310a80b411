#include "common/cuda/spec.h"

#include <limits.h>

#include "common/base/error.h"
#include "common/cuda/allowed_options.h"

struct totals {
    size_t options, expressions, headers, text_bytes, ptxas_bytes;
};

static int malformed(const char *what)
{
    return kc_fail(KC_EPROTOCOL, "a request has a malformed %s", what);
}

static int parse_field(struct kc_spec *spec, struct totals *totals, struct kc_span *rest,
                       struct kc_field field)
{
    uint64_t number = kc_value_number(field.value);
    switch (field.tag) {
    case KC_TAG_KIND:
        spec->kind = (enum kc_spec_kind)number;
        return number == KC_SPEC_NVRTC || number == KC_SPEC_RECIPE ? 0 : malformed("kind");
    case KC_TAG_NAME:
        spec->name = field.value.data;
        return kc_value_is_text(field.value) && field.value.size < PATH_MAX ? 0 : malformed("name");
    case KC_TAG_SOURCE:
        spec->source = field.value;
        totals->text_bytes += field.value.size;
        return 0;
    case KC_TAG_ARCH:
        return kc_arch_parse(&spec->arch, field.value.data);
    case KC_TAG_OUTPUT:
        spec->output = (enum kc_output)number;
        return number <= KC_OUTPUT_LTOIR ? 0 : malformed("kind of output");
    case KC_TAG_OPTION:
        totals->options++;
        totals->ptxas_bytes += kc_option_ptxas_words(field.value.data) ? field.value.size : 0;
        if (field.value.size > KC_MAX_OPTION_BYTES)
            return kc_fail(KC_ELIMIT, "the option '%.40s...' is past the limit of %zu MiB",
                           field.value.data, KC_MAX_OPTION_BYTES >> 20);
        return kc_value_is_text(field.value) ? kc_option_check(field.value.data)
                                             : malformed("option");
    case KC_TAG_EXPRESSION:
        totals->expressions++;
        return kc_value_is_text(field.value) ? 0 : malformed("name expression");
    case KC_TAG_HEADER_NAME:
        if (!kc_value_is_text(field.value) || !kc_field_next(rest, &field) ||
            field.tag != KC_TAG_HEADER_TEXT)
            return malformed("header");
        totals->headers++;
        totals->text_bytes += field.value.size;
        return 0;
    case KC_TAG_WORKING_FOLDER:
        spec->working_folder = field.value.data;
        return kc_value_is_text(field.value) && field.value.size < PATH_MAX &&
                       (field.value.size == 0 || field.value.data[0] == '/')
                   ? 0
                   : malformed("working folder");
    default:
        return kc_fail(
            KC_EPROTOCOL,
            "a request has field %u, which kerncache %s does not know; upgrade the daemon",
            field.tag, KC_VERSION);
    }
}

static int check_limits(const struct totals *totals)
{
    if (totals->text_bytes > KC_MAX_SOURCE_BYTES)
        return kc_fail(KC_ELIMIT,
                       "the source, with its headers from memory, is past the limit of %zu MiB",
                       KC_MAX_SOURCE_BYTES >> 20);
    if (totals->options > KC_MAX_OPTIONS)
        return kc_fail(KC_ELIMIT, "the options are past the limit of %d", KC_MAX_OPTIONS);
    if (totals->ptxas_bytes > KC_MAX_PTXAS_BYTES)
        return kc_fail(KC_ELIMIT, "the options for ptxas are past the limit of %zu KiB",
                       KC_MAX_PTXAS_BYTES >> 10);
    if (totals->expressions > KC_MAX_NAMES)
        return kc_fail(KC_ELIMIT, "the name expressions are past the limit of %d", KC_MAX_NAMES);
    if (totals->headers > KC_MAX_PROBES)
        return kc_fail(KC_ELIMIT, "the headers are past the limit of %d", KC_MAX_PROBES);
    return 0;
}

int kc_spec_parse(struct kc_spec *out, struct kc_span fields)
{
    if (fields.size > KC_MAX_REQUEST_BYTES)
        return kc_fail(KC_ELIMIT, "the request is past the limit of %zu MiB",
                       KC_MAX_REQUEST_BYTES >> 20);

    int rc = kc_fields_check(fields);
    if (rc < 0)
        return rc;

    struct kc_spec spec = {.fields = fields};
    struct totals totals = {0};
    for (struct kc_field field; kc_field_next(&fields, &field);) {
        rc = parse_field(&spec, &totals, &fields, field);
        if (rc == 0)
            rc = check_limits(&totals);
        if (rc < 0)
            return rc;
    }
    if (!spec.kind || !spec.name || !spec.source.data ||
        (spec.kind == KC_SPEC_NVRTC && !spec.arch.number))
        return kc_fail(KC_EPROTOCOL, "a request is incomplete");
    *out = spec;
    return 0;
}

int kc_spec_check_artifact(const struct kc_spec *spec, struct kc_span artifact)
{
    int rc = kc_fields_check(artifact);
    if (rc < 0 || spec->kind != KC_SPEC_NVRTC || spec->output != KC_OUTPUT_CUBIN)
        return rc;
    unsigned built = kc_cubin_arch(kc_get(artifact, KC_TAG_PART));
    if (built != spec->arch.number)
        return kc_fail(KC_ETOOLCHAIN, "the compiler gave a cubin for sm_%u when asked for %s",
                       built, spec->arch.name);
    return 0;
}

bool kc_artifact_is_refusal(struct kc_span artifact)
{
    struct kc_span sha256 = kc_get_paired(artifact, KC_TAG_PART_NAME, "sha256");
    return sha256.data && sha256.size == 0;
}

const char *kc_output_name(enum kc_output output)
{
    static const char *const names[] = {
        [KC_OUTPUT_CUBIN] = "cubin", [KC_OUTPUT_PTX] = "ptx", [KC_OUTPUT_LTOIR] = "ltoir"};
    return names[output];
}

void kc_output_warn_if_empty(struct kc_buffer *log, const char *source_name, enum kc_output output,
                             struct kc_span code)
{
    if (output == KC_OUTPUT_PTX ? !strstr(code.data, ".entry")
                                : output == KC_OUTPUT_CUBIN && !kc_cubin_has_kernel(code))
        kc_buffer_printf(log,
                         "%s: warning: the %s holds no kernel; a template needs a name expression, "
                         "as in --name 'kernel<float>'\n",
                         source_name, kc_output_name(output));
}
