#include "daemon/base/digest.h"
#include "tests/unit/helpers/unit.h"

KC_TEST(it_is_sha_256)
{
    struct kc_digest digest = kc_digest_of(kc_span_text("abc"));
    assert_string_equal(kc_digest_hex(&digest).text,
                        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

KC_TEST(joining_keeps_the_order)
{
    struct kc_digest a = {{1}}, b = {{2}};
    struct kc_digest forth = kc_digest_join(&a, &b), back = kc_digest_join(&b, &a);
    assert_false(kc_digest_equal(&forth, &back));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_sha_256),
        cmocka_unit_test(joining_keeps_the_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
