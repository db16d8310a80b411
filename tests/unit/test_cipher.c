#include "daemon/backends/cipher.h"
#include "tests/unit/helpers/unit.h"

#define BLOB(name) KC_CLEANUP(kc_blob_unrefp) struct kc_blob *name

static const char plain[] = "__global__ void secret() {}";
static const struct kc_digest name = {{1}}, other_name = {{2}};

static struct kc_keys keys_of(const char *secret)
{
    struct kc_keys keys;
    assert_ok(kc_keys_derive(&keys, kc_span_text(secret)));
    return keys;
}

KC_TEST(what_is_encrypted_opens_only_with_its_key_and_under_its_name)
{
    struct kc_keys keys = keys_of("one"), other_keys = keys_of("another");
    BLOB(encrypted) = kc_encrypt(&keys, &name, KC_SPAN_OF(plain));
    BLOB(again) = kc_encrypt(&keys, &name, KC_SPAN_OF(plain));
    assert_null(memmem(encrypted->data, encrypted->size, "secret", 6));
    assert_false(kc_span_equal(kc_blob_span(encrypted), kc_blob_span(again)));

    char opened[sizeof(plain)];
    assert_ok(kc_decrypt(&keys, &name, kc_blob_span(encrypted), opened));
    assert_string_equal(opened, plain);
    assert_int_equal(kc_decrypt(&keys, &other_name, kc_blob_span(encrypted), opened), KC_EPROTOCOL);
    assert_int_equal(kc_decrypt(&other_keys, &name, kc_blob_span(encrypted), opened), KC_EPROTOCOL);
}

KC_TEST(every_changed_bit_and_every_cut_shows)
{
    struct kc_keys keys = keys_of("one");
    BLOB(encrypted) = kc_encrypt(&keys, &name, KC_SPAN_OF(plain));
    uint8_t *bytes = (uint8_t *)encrypted->data;
    char opened[sizeof(plain)];
    for (size_t bit = 0; bit < 8 * encrypted->size; bit++) {
        bytes[bit / 8] ^= 1U << bit % 8;
        assert_int_equal(kc_decrypt(&keys, &name, kc_blob_span(encrypted), opened), KC_EPROTOCOL);
        bytes[bit / 8] ^= 1U << bit % 8;
        assert_int_equal(kc_decrypt(&keys, &name, KC_SPAN(bytes, bit / 8), opened), KC_EPROTOCOL);
    }
}

/* Nodes of different releases must agree. The value is from Python's hmac module. */
KC_TEST(names_are_those_of_the_format)
{
    struct kc_keys keys = keys_of("one");
    struct kc_digest found = kc_keys_name(&keys, 's', &name, -1);
    assert_string_equal(kc_digest_hex(&found).text,
                        "b36c5802e994c74b9908268202aecafeb17aa928347699c61a67695251319677");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_encrypted_opens_only_with_its_key_and_under_its_name),
        cmocka_unit_test(every_changed_bit_and_every_cut_shows),
        cmocka_unit_test(names_are_those_of_the_format),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
