#include "client/cli/warm/keep.h"

#include "common/base/error.h"

void kc_cli_put_key(struct kc_buffer *fields, const char *hex_key)
{
    size_t size = strlen(hex_key) / 2;
    unsigned char *key = kc_put_room(fields, KC_TAG_KEY, size);
    for (size_t i = 0; key && i < size; i++)
        key[i] = (unsigned char)strtoul((char[]){hex_key[2 * i], hex_key[2 * i + 1], 0}, NULL, 16);
}

int kc_cli_keep(const char *const *hex_keys, size_t count, size_t fetched, uint64_t pin_ms,
                bool check_only, json_t **problems)
{
    KC_BUFFER(fields);
    kc_put_number(&fields, KC_TAG_FETCHED, fetched);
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

int kc_cli_ask_for_tier(size_t *connections)
{
    json_auto_t *report = NULL;
    int rc = kc_cli_ask(KC_MSG_KEEP, NULL, &report);
    if (rc == 0)
        *connections = (size_t)json_integer_value(json_object_get(report, "connections"));
    return rc;
}

int kc_cli_lift_pins(const char *const *hex_keys, size_t count)
{
    KC_BUFFER(fields);
    kc_put_number(&fields, KC_TAG_OWN, true);
    for (size_t i = 0; i < count; i++)
        kc_put_text(&fields, KC_TAG_KEY_PREFIX, hex_keys[i]);
    json_auto_t *report = NULL;
    int rc = kc_cli_ask(KC_MSG_UNPIN, &fields, &report);
    if (rc != KC_EPROTOCOL)
        return rc;

    /* A daemon of 0.1.0 cannot, and with it --pin 0 has to go on meaning no pin. */
    fprintf(stderr, "kerncache: no pin was lifted: %s\n", kc_error_message());
    return 0;
}
