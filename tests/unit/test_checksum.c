#include "common/base/checksum.h"
#include "tests/unit/helpers/unit.h"

static uint64_t sum_of(struct kc_span first, struct kc_span second)
{
    uint64_t sum = 0;
    kc_checksum_add(&sum, first);
    kc_checksum_add(&sum, second);
    return sum;
}

KC_TEST(any_two_flipped_bits_show)
{
    char bytes[35] = {0};
    struct kc_span head = KC_SPAN(bytes, 19), tail = KC_SPAN(bytes + 19, 16);
    uint64_t clean = sum_of(head, tail);
    for (size_t i = 0; i < 8 * sizeof(bytes); i++) {
        for (size_t j = i; j < 8 * sizeof(bytes); j++) {
            unsigned char *flipped = memset(bytes, 0, sizeof(bytes));
            flipped[i / 8] |= 1U << i % 8;
            flipped[j / 8] |= 1U << j % 8;
            assert_int_not_equal(sum_of(head, tail), clean);
        }
    }
}

KC_TEST(order_and_trailing_zeros_show)
{
    struct kc_span a = kc_span_text("a"), b = kc_span_text("b");
    assert_int_not_equal(sum_of(a, b), sum_of(b, a));
    assert_int_not_equal(sum_of(a, b), sum_of(a, KC_SPAN("b", 2)));
}

KC_TEST(two_items_of_a_list_cannot_change_places)
{
    struct kc_span a = kc_span_text("a"), b = kc_span_text("b");
    for (size_t i = 0; i < 300; i++)
        for (size_t j = 0; j < i; j++)
            assert_int_not_equal(kc_checksum_of_item(i, a) + kc_checksum_of_item(j, b),
                                 kc_checksum_of_item(i, b) + kc_checksum_of_item(j, a));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_two_flipped_bits_show),
        cmocka_unit_test(order_and_trailing_zeros_show),
        cmocka_unit_test(two_items_of_a_list_cannot_change_places),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
