#include "client/cli/warm/keep.h"

void kc_cli_put_key(struct kc_buffer *fields, const char *hex_key)
{
    size_t size = strlen(hex_key) / 2;
    unsigned char *key = kc_put_room(fields, KC_TAG_KEY, size);
    for (size_t i = 0; key && i < size; i++)
        key[i] = (unsigned char)strtoul((char[]){hex_key[2 * i], hex_key[2 * i + 1], 0}, NULL, 16);
}

int kc_cli_keep(const char *const *hex_keys, size_t count, uint64_t pin_ms, bool check_only,
                json_t **problems)
{
    KC_BUFFER(fields);
    kc_put_number(&fields, KC_TAG_PIN_MS, pin_ms);
    kc_put_number(&fields, KC_TAG_EXPLAIN, check_only);
    for (size_t i = 0; i < count; i++)
        kc_cli_put_key(&fields, hex_keys[i]);

    json_auto_t *report = NULL;
    int rc = kc_buffer_check(&fields);
    if (rc == 0)
        rc = kc_cli_ask(KC_MSG_KEEP, &fields, &report);
    if (rc == 0)
        *problems = json_incref(json_object_get(report, "problems"));
    return rc;
}
