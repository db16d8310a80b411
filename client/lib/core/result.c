#include "client/lib/core/result.h"

#include <stdio.h>

#include "common/base/error.h"

#define DIGEST_BYTES 32

struct part {
    struct kc_buffer name;
    struct kc_buffer bytes; /* from malloc(), which aligns them enough */
};

struct kc_result {
    enum kc_outcome outcome;
    char key[2 * DIGEST_BYTES + 1];
    char digest[2 * DIGEST_BYTES + 1];
    char toolchain[64];
    struct kc_arch arch;
    struct kc_buffer log;
    struct kc_buffer names; /* EXPRESSION and LOWERED fields */
    size_t part_count;
    struct part parts[];
};

static void write_hex(char *out, struct kc_span digest)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < digest.size && i < DIGEST_BYTES; i++) {
        out[2 * i] = digits[(unsigned char)digest.data[i] >> 4];
        out[2 * i + 1] = digits[digest.data[i] & 0xf];
    }
}

/* A large part keeps the receive buffer: a copy would cost more than receiving it did. */
static bool take_code(struct kc_buffer *out, const struct kc_call *call, struct kc_span artifact)
{
    struct kc_span code = kc_get(artifact, KC_TAG_PART);
    struct kc_pooled *connection = call->exchange.connection;
    if (!connection || !kc_link_hand_over(&connection->link, out, code))
        kc_buffer_append(out, code);
    return !out->failed;
}

static bool take_all_but_code(struct kc_result *result, const struct kc_call *call,
                              struct kc_span artifact)
{
    bool failed = false;
    for (struct kc_field field; kc_field_next(&artifact, &field);) {
        if (field.tag == KC_TAG_PART_NAME) {
            struct part *part = &result->parts[result->part_count++];
            kc_buffer_append(&part->name, field.value);
            if (part > result->parts)
                kc_buffer_append(&part->bytes, kc_get(artifact, KC_TAG_PART));
            failed |= part->name.failed || part->bytes.failed;
        } else if (field.tag == KC_TAG_LOG && field.value.size > 0) {
            kc_folders_map_text(&call->folders, &result->log, field.value.data);
        } else if (field.tag == KC_TAG_EXPRESSION || field.tag == KC_TAG_LOWERED) {
            kc_put(&result->names, field.tag, field.value);
        }
    }
    return !failed && !result->log.failed && !result->names.failed;
}

int kc_result_new(struct kc_result **out, const struct kc_call *call, struct kc_span head,
                  struct kc_span artifact)
{
    int rc = call->request->explain ? 0 : kc_spec_check_artifact(&call->spec, artifact);
    if (rc < 0)
        return rc;
    size_t parts = kc_fields_count(artifact, KC_TAG_PART_NAME);
    KC_CLEANUP(kc_result_freep)
    struct kc_result *result = calloc(1, sizeof(*result) + parts * sizeof(result->parts[0]));
    if (!result || !take_all_but_code(result, call, artifact))
        return kc_fail_memory();

    result->outcome = (enum kc_outcome)kc_get_number(head, KC_TAG_OUTCOME);
    result->arch = call->spec.arch;
    write_hex(result->key, kc_get(head, KC_TAG_KEY));
    write_hex(result->digest, kc_get(head, KC_TAG_DIGEST));
    strncpy(result->toolchain, kc_get_text(head, KC_TAG_TOOLCHAIN), sizeof(result->toolchain) - 1);
    if (parts > 0 && !take_code(&result->parts[0].bytes, call, artifact))
        return kc_fail_memory();
    *out = KC_TAKE(result);
    return 0;
}

void kc_result_set_origin(struct kc_result *result, struct kc_arch arch, const char *toolchain)
{
    result->arch = arch;
    snprintf(result->toolchain, sizeof(result->toolchain), "%s", toolchain);
}

void kc_result_free(struct kc_result *result)
{
    if (!result)
        return;
    for (size_t i = 0; i < result->part_count; i++) {
        kc_buffer_deinit(&result->parts[i].name);
        kc_buffer_deinit(&result->parts[i].bytes);
    }
    kc_buffer_deinit(&result->log);
    kc_buffer_deinit(&result->names);
    free(result);
}

static const void *bytes_of(const struct part *part, size_t *size)
{
    if (size)
        *size = part ? part->bytes.size : 0;
    return part ? kc_buffer_text(&part->bytes) : NULL;
}

const void *kc_result_code(const struct kc_result *result, size_t *size)
{
    return bytes_of(result->part_count > 0 ? result->parts : NULL, size);
}

const void *kc_result_part(const struct kc_result *result, const char *name, size_t *size)
{
    for (size_t i = 0; i < result->part_count; i++)
        if (strcmp(kc_buffer_text(&result->parts[i].name), name) == 0)
            return bytes_of(&result->parts[i], size);
    return bytes_of(NULL, size);
}

const char *kc_result_log(const struct kc_result *result)
{
    return kc_buffer_text(&result->log);
}

const char *kc_result_lowered_name(const struct kc_result *result, const char *expression)
{
    return kc_get_paired(kc_buffer_span(&result->names), KC_TAG_EXPRESSION, expression).data;
}

enum kc_outcome kc_result_outcome(const struct kc_result *result)
{
    return result->outcome;
}

const char *kc_result_key(const struct kc_result *result)
{
    return result->key;
}

const char *kc_result_digest(const struct kc_result *result)
{
    return result->digest;
}

const char *kc_result_arch(const struct kc_result *result)
{
    return result->arch.name;
}

const char *kc_result_toolchain(const struct kc_result *result)
{
    return result->toolchain;
}
