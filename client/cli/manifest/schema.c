#include "client/cli/manifest/schema.h"

#include <strings.h>

#include "common/base/error.h"
#include "common/cuda/spec.h"
#include "common/wire/kinds.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

const char *const kc_section_names[] = {[KC_SECTION_EXTENSIONS] = "extensions",
                                        [KC_SECTION_COMMANDS] = "commands",
                                        [KC_SECTION_KERNELS] = "kernels",
                                        [KC_SECTION_RECIPES] = "recipes"};

enum quantity {
    OPTIONAL,
    REQUIRED,
    LIST,
    ONE_OR_LIST
};

/* A value passes `check` or, if that is NULL, is an object with `members`. */
struct member {
    const char *key;
    enum quantity quantity;
    int (*check)(const json_t *value);
    const struct member *members; /* ended by one without a key */
};

int kc_output_parse(enum kc_output *out, const char *text)
{
    for (enum kc_output output = KC_OUTPUT_CUBIN; output <= KC_OUTPUT_LTOIR; output++) {
        if (strcasecmp(text, kc_output_name(output)) == 0) {
            *out = output;
            return 0;
        }
    }
    return kc_fail(KC_EINVAL, "'%s' is none of cubin, ptx and ltoir", text);
}

int kc_driver_parse(unsigned *out, const char *text)
{
    char *end;
    unsigned long major = strtoul(text, &end, 10);
    unsigned long minor = *end == '.' ? strtoul(end + 1, &end, 10) : 0;
    if (*end || major == 0 || major > 99 || minor > 99)
        return kc_fail(KC_EINVAL, "'%s' is no CUDA version, such as 12.4", text);
    *out = (unsigned)(1000 * major + 10 * minor);
    return 0;
}

static int expect(bool found, const char *what)
{
    return found ? 0 : kc_fail(KC_EINVAL, "must be %s", what);
}

static int check_string(const json_t *value)
{
    return expect(json_is_string(value), "a string");
}

static int check_flag(const json_t *value)
{
    return expect(json_is_boolean(value), "true or false");
}

static int check_count(const json_t *value)
{
    return expect(json_is_integer(value) && json_integer_value(value) >= 0, "a number from 0 up");
}

static int check_plan(const json_t *value)
{
    return expect(json_is_object(value), "an object"); /* the Python package knows the rest */
}

static int check_word(const json_t *value)
{
    KC_BUFFER(bytes);
    bool is_word = !json_is_array(value) && kc_json_get_bytes(&bytes, value);
    return expect(is_word && kc_value_is_text(kc_buffer_span(&bytes)), "a string");
}

static int check_command(const json_t *value)
{
    bool is_command = json_array_size(value) > 0;
    for (size_t i = 0; i < json_array_size(value); i++)
        is_command &= check_word(json_array_get(value, i)) == 0;
    return expect(is_command, "a list of words, with the compiler first");
}

static int check_text(const json_t *value)
{
    KC_BUFFER(bytes);
    return expect(kc_json_get_bytes(&bytes, value), "a string or a list of lines");
}

static int check_texts(const json_t *value)
{
    json_t *texts = (json_t *)value;
    bool are_texts = json_is_object(texts);
    for (void *at = json_object_iter(texts); at; at = json_object_iter_next(texts, at))
        are_texts &= check_text(json_object_iter_value(at)) == 0;
    return expect(are_texts, "an object of texts");
}

static int check_arch(const json_t *value)
{
    struct kc_arch arch;
    int rc = expect(json_is_string(value), "a string, such as \"sm_90\"");
    return rc < 0 ? rc : kc_arch_parse(&arch, json_string_value(value));
}

static int check_kind(const json_t *value)
{
    enum kc_kind kind;
    return expect(json_is_string(value) && kc_kind_parse(&kind, json_string_value(value)),
                  "a kind of build, such as \"graph\"");
}

static int check_output(const json_t *value)
{
    enum kc_output output;
    int rc = check_string(value);
    return rc < 0 ? rc : kc_output_parse(&output, json_string_value(value));
}

static int check_driver(const json_t *value)
{
    unsigned version;
    int rc = check_string(value);
    return rc < 0 ? rc : kc_driver_parse(&version, json_string_value(value));
}

static int check_version(const json_t *value)
{
    if (!json_is_integer(value))
        return kc_fail(KC_EINVAL, "must be the number %d", KC_MANIFEST_VERSION);
    if (json_integer_value(value) != KC_MANIFEST_VERSION)
        return kc_fail(KC_EINVAL, "kerncache %s reads version %d, not %" JSON_INTEGER_FORMAT,
                       KC_VERSION, KC_MANIFEST_VERSION, json_integer_value(value));
    return 0;
}

static const struct member header[] = {
    {"name", REQUIRED, check_word, NULL},
    {"text", REQUIRED, check_text, NULL},
    {0},
};

static const struct member written[] = {
    {"file", REQUIRED, check_word, NULL},
    {"text", REQUIRED, check_text, NULL},
    {0},
};

static const struct member kernel[] = {
    {"file", REQUIRED, check_word, NULL},     {"arch", ONE_OR_LIST, check_arch, NULL},
    {"options", LIST, check_word, NULL},      {"names", LIST, check_word, NULL},
    {"output", OPTIONAL, check_output, NULL}, {"source", OPTIONAL, check_text, NULL},
    {"headers", LIST, NULL, header},          {"written", LIST, NULL, written},
    {"made", LIST, check_word, NULL},         {"folder", OPTIONAL, check_word, NULL},
    {"verbatim", OPTIONAL, check_flag, NULL}, {"nvrtc", OPTIONAL, check_word, NULL},
    {"driver", OPTIONAL, check_driver, NULL}, {"toolchain", OPTIONAL, check_string, NULL},
    {"nvcc", OPTIONAL, check_word, NULL},     {"environment", LIST, check_word, NULL},
    {"in_place", OPTIONAL, check_flag, NULL}, {"may_fail", OPTIONAL, check_flag, NULL},
    {"comment", OPTIONAL, check_text, NULL},  {0},
};

static const struct member compiler[] = {
    {"file", REQUIRED, check_word, NULL},
    {"sha256", REQUIRED, check_string, NULL},
    {0},
};

static const struct member extension[] = {
    {"name", REQUIRED, check_word, NULL},
    {"arch", OPTIONAL, check_arch, NULL},
    {"follows_gpu", OPTIONAL, check_flag, NULL},
    {"versions", LIST, check_count, NULL},
    {"plan", REQUIRED, check_plan, NULL},
    {"written", LIST, NULL, written},
    {"made", LIST, check_word, NULL},
    {"python", OPTIONAL, check_word, NULL},
    {"compilers", LIST, NULL, compiler},
    {"comment", OPTIONAL, check_text, NULL},
    {0},
};

static const struct member checksummed[] = {
    {"file", REQUIRED, check_word, NULL},
    {"checksum", REQUIRED, check_string, NULL},
    {0},
};

static const struct member written_or_shared[] = {
    {"file", REQUIRED, check_word, NULL},
    {"text", OPTIONAL, check_text, NULL},
    {"shared", OPTIONAL, check_string, NULL},
    {0},
};

static const struct member command[] = {
    {"name", REQUIRED, check_word, NULL},        {"command", REQUIRED, check_command, NULL},
    {"folder", REQUIRED, check_word, NULL},      {"environment", LIST, check_word, NULL},
    {"follows_gpu", OPTIONAL, check_flag, NULL}, {"compilers", LIST, NULL, checksummed},
    {"outputs", LIST, check_string, NULL},       {"inputs", LIST, NULL, checksummed},
    {"written", LIST, NULL, written_or_shared},  {"made", LIST, check_word, NULL},
    {"packages", LIST, check_word, NULL},        {"in_place", OPTIONAL, check_flag, NULL},
    {"comment", OPTIONAL, check_text, NULL},     {0},
};

static const struct member folder[] = {
    {"name", REQUIRED, check_word, NULL},
    {"folder", REQUIRED, check_word, NULL},
    {0},
};

static const struct member triton[] = {
    {"python", REQUIRED, check_word, NULL},
    {"folder", REQUIRED, check_word, NULL},
    {"environment", LIST, check_word, NULL},
    {"capability", REQUIRED, check_count, NULL},
    {"language", OPTIONAL, check_string, NULL},
    {"stage", REQUIRED, check_string, NULL},
    {"options", REQUIRED, check_plan, NULL},
    {"ir", REQUIRED, check_string, NULL},
    {0},
};

static const struct member recipe[] = {
    {"name", REQUIRED, check_word, NULL},
    {"recipe", REQUIRED, check_text, NULL},
    {"folders", LIST, NULL, folder},
    {"folder", OPTIONAL, check_word, NULL},
    {"kind", OPTIONAL, check_kind, NULL},
    {"arch", OPTIONAL, check_arch, NULL},
    {"triton", OPTIONAL, NULL, triton},
    {"comment", OPTIONAL, check_text, NULL},
    {0},
};

static const struct member manifest[] = {
    {"version", REQUIRED, check_version, NULL}, {"kernels", LIST, NULL, kernel},
    {"extensions", LIST, NULL, extension},      {"recipes", LIST, NULL, recipe},
    {"commands", LIST, NULL, command},          {"texts", OPTIONAL, check_texts, NULL},
    {"comment", OPTIONAL, check_text, NULL},    {0},
};

static int check_keys(json_t *object, const struct member *members)
{
    const char *key;
    const json_t *value;
    json_object_foreach (object, key, value) {
        const struct member *member = members;
        while (member->key && strcmp(member->key, key) != 0)
            member++;
        if (member->key)
            continue;
        KC_BUFFER(known);
        for (member = members; member->key; member++)
            kc_buffer_printf(&known, "%s%s", known.size ? ", " : "", member->key);
        return kc_fail(KC_EINVAL, "the key \"%s\" is none of %s", key, kc_buffer_text(&known));
    }
    return 0;
}

/* After a failure, `place` leads to the value at fault. */
static int check_object(struct kc_buffer *place, json_t *object, const struct member *members);

// NOLINTBEGIN(misc-no-recursion): the tables above bound the depth.
static int check_member(struct kc_buffer *place, json_t *value, const struct member *member)
{
    bool is_list = member->quantity >= LIST && json_is_array(value);
    if (member->quantity == LIST && !is_list)
        return kc_fail(KC_EINVAL, "must be a list");

    size_t here = place->size;
    for (size_t i = 0; i < (is_list ? json_array_size(value) : 1); i++) {
        json_t *item = is_list ? json_array_get(value, i) : value;
        if (is_list)
            kc_buffer_printf(place, "[%zu]", i);
        int rc = member->check ? member->check(item) : check_object(place, item, member->members);
        if (rc < 0)
            return rc;
        kc_buffer_truncate(place, here);
    }
    return 0;
}

static int check_object(struct kc_buffer *place, json_t *object, const struct member *members)
{
    int rc = expect(json_is_object(object), "an object");
    if (rc == 0)
        rc = check_keys(object, members);

    size_t here = place->size;
    for (const struct member *member = members; rc == 0 && member->key; member++) {
        json_t *value = json_object_get(object, member->key);
        if (!value && member->quantity == REQUIRED)
            return kc_fail(KC_EINVAL, "\"%s\" is missing", member->key);
        kc_buffer_printf(place, "%s%s", here ? "." : "", member->key);
        rc = value ? check_member(place, value, member) : 0;
        if (rc == 0)
            kc_buffer_truncate(place, here);
    }
    return rc;
}
// NOLINTEND(misc-no-recursion)

int kc_manifest_parse(json_t **out, const char *name, struct kc_span text)
{
    if (text.size >= 3 && memcmp(text.data, BYTE_ORDER_MARK, 3) == 0)
        text = kc_span_skip(text, 3);
    if (memchr(text.data, 0, KC_MIN(text.size, 4)))
        return kc_fail(KC_EINVAL, "%s: it is UTF-16 or no text at all; save it as UTF-8", name);

    json_error_t error;
    json_auto_t *root = json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES, &error);
    if (!root)
        return kc_fail(KC_EINVAL, "%s:%d:%d: %s", name, error.line, error.column, error.text);

    /* The version comes first, so a later one is reported as such and not as unknown keys. */
    const json_t *version = json_object_get(root, "version");
    if (version && check_version(version) < 0)
        return kc_fail(KC_EINVAL, "%s: version: %s", name, kc_error_message());

    KC_BUFFER(place);
    if (check_object(&place, root, manifest) < 0)
        return kc_fail(KC_EINVAL, "%s: %s%s%s", name, kc_buffer_text(&place),
                       place.size ? ": " : "", kc_error_message());
    *out = KC_TAKE(root);
    return 0;
}
