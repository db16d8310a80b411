#include "common/base/map.h"
#include "tests/unit/helpers/unit.h"

enum {
    KEYS = 700
};

KC_TEST(it_agrees_with_an_array_through_random_changes)
{
    static char keys[KEYS][40];
    static bool present[KEYS];
    KC_CLEANUP(kc_map_deinit) struct kc_map map = {0};
    uint64_t seed = 1;
    for (int step = 0; step < 100000; step++) {
        size_t i = kc_random(&seed) % KEYS;
        struct kc_span key = KC_SPAN(keys[i], sizeof(i) + i % 32);
        memcpy(keys[i], &i, sizeof(i));
        assert_ptr_equal(kc_map_get(&map, key), present[i] ? &present[i] : NULL);
        present[i] = kc_random(&seed) % 2;
        if (present[i])
            assert_ok(kc_map_put(&map, key, &present[i]));
        else
            kc_map_remove(&map, key);
    }

    size_t expected = 0, visited = 0;
    for (size_t i = 0; i < KEYS; i++)
        expected += present[i];
    KC_MAP_EACH (value, &map, bool)
        visited += *value;
    assert_int_equal(map.count, expected);
    assert_int_equal(visited, expected);
}

KC_TEST(keys_of_zeros_differ_by_length)
{
    static char zeros[40];
    KC_CLEANUP(kc_map_deinit) struct kc_map map = {0};
    assert_ok(kc_map_reserve(&map, sizeof(zeros)));
    const void *slots = map.slots;
    for (size_t size = 0; size < sizeof(zeros); size++)
        assert_ok(kc_map_put(&map, KC_SPAN(zeros, size), zeros + size));
    for (size_t size = 0; size < sizeof(zeros); size++)
        assert_ptr_equal(kc_map_get(&map, KC_SPAN(zeros, size)), zeros + size);
    assert_ptr_equal(map.slots, slots);
}

KC_TEST(an_added_value_owns_its_key)
{
    struct item {
        int number;
        char name[];
    };
    KC_CLEANUP(kc_map_free_values) struct kc_map map = {0};
    char key[] = "key and more";
    struct item *item = KC_MAP_ADD(&map, KC_SPAN(key, 3), struct item, name);
    key[0] = '?';
    assert_ptr_equal(kc_map_get(&map, kc_span_text("key")), item);
    assert_string_equal(item->name, "key");
    assert_int_equal(item->number, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_agrees_with_an_array_through_random_changes),
        cmocka_unit_test(keys_of_zeros_differ_by_length),
        cmocka_unit_test(an_added_value_owns_its_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
