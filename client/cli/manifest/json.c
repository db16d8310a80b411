#include "client/cli/manifest/json.h"

#include <ctype.h>

json_t *kc_json_from_word(struct kc_span bytes)
{
    json_t *string =
        memchr(bytes.data, 0, bytes.size) ? NULL : json_stringn(bytes.data, bytes.size);
    if (string)
        return string;
    KC_BUFFER(hex);
    for (size_t i = 0; i < bytes.size; i++)
        kc_buffer_printf(&hex, "%02x", (unsigned char)bytes.data[i]);
    return hex.failed ? NULL : json_pack("{ss}", "hex", kc_buffer_text(&hex));
}

json_t *kc_json_from_text(struct kc_span bytes)
{
    if (!memchr(bytes.data, '\n', bytes.size))
        return kc_json_from_word(bytes);
    json_auto_t *lines = json_array();
    for (;;) {
        const char *end = memchr(bytes.data, '\n', bytes.size);
        size_t size = end ? (size_t)(end - bytes.data) : bytes.size;
        if (json_array_append_new(lines, kc_json_from_word(KC_SPAN(bytes.data, size))) < 0)
            return NULL;
        if (!end)
            return KC_TAKE(lines);
        bytes = kc_span_skip(bytes, size + 1);
    }
}

static bool get_word(struct kc_buffer *out, const json_t *value)
{
    if (json_is_string(value)) {
        kc_buffer_append(out, KC_SPAN(json_string_value(value), json_string_length(value)));
        return true;
    }
    const char *hex = json_string_value(json_object_get(value, "hex"));
    if (!hex || json_object_size(value) != 1)
        return false;
    for (; isxdigit((unsigned char)hex[0]) && isxdigit((unsigned char)hex[1]); hex += 2) {
        unsigned char byte = (unsigned char)strtoul((char[]){hex[0], hex[1], 0}, NULL, 16);
        kc_buffer_append(out, KC_SPAN_OF(byte));
    }
    return *hex == 0;
}

bool kc_json_get_bytes(struct kc_buffer *out, const json_t *value)
{
    if (!json_is_array(value))
        return get_word(out, value);
    for (size_t i = 0; i < json_array_size(value); i++) {
        kc_buffer_append(out, KC_SPAN("\n", i > 0));
        if (!get_word(out, json_array_get(value, i)))
            return false;
    }
    return true;
}

void kc_json_get_words(struct kc_words *out, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        KC_BUFFER(word);
        get_word(&word, json_array_get(list, i));
        kc_words_add(out, kc_buffer_span(&word));
        out->failed |= word.failed;
    }
}
