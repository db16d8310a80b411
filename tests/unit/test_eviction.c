#include "common/base/clock.h"
#include "daemon/store/eviction.h"
#include "tests/unit/helpers/samples.h"
#include "tests/unit/helpers/unit.h"

#define LIMIT (UINT64_C(1) << 20)
#define SAMPLE(...) ((struct kc_sample){.size = 50000, __VA_ARGS__})

static uint64_t bytes_on_disk(void)
{
    return kc_file_size(KC_STORE_FILE) + kc_file_size(KC_STORE_FILE "-wal");
}

static void flood(struct kc_db *db, uid_t uid, unsigned count)
{
    for (unsigned number = 100; number < 100 + count; number++) {
        assert_true(kc_sample_add(db, SAMPLE(.number = number, .uid = uid, .idle_ms = 10000)));
        assert_true(kc_sample_is_served(db, SAMPLE(.number = number)));
        assert_true(bytes_on_disk() <= db->limits.max_size + db->limits.max_size / 4);
    }
    assert_true(kc_db_size(db) <= db->limits.max_size);
    kc_assert_store_is_sound(db);
}

KC_TEST(what_is_recent_or_costly_stays)
{
    KC_DB(db);
    kc_sample_open(&db, (struct kc_store_limits){.max_size = LIMIT});
    kc_sample_add(&db, SAMPLE(.number = 1, .idle_ms = 60000));
    kc_sample_add(&db, SAMPLE(.number = 2, .idle_ms = 60000, .cost_ms = 40000));
    kc_sample_add(&db, SAMPLE(.number = 3, .idle_ms = KC_HOUR_MS, .cost_ms = 40000));
    kc_sample_add(&db, SAMPLE(.number = 4));
    flood(&db, 0, 60);
    for (unsigned number = 1; number <= 4; number++)
        assert_int_equal(kc_sample_is_served(&db, SAMPLE(.number = number)), number % 2 == 0);
}

KC_TEST(a_flood_evicts_its_own_entries)
{
    KC_DB(db);
    kc_sample_open(&db, (struct kc_store_limits){.max_size = LIMIT});
    kc_sample_add(&db, SAMPLE(.number = 1, .uid = 1, .idle_ms = KC_HOUR_MS));
    flood(&db, 2, 60);
    assert_true(kc_sample_is_served(&db, SAMPLE(.number = 1)));
}

KC_TEST(a_user_stays_within_the_quota)
{
    KC_DB(db);
    kc_sample_open(&db, (struct kc_store_limits){.max_size_per_user = 200000});
    flood(&db, 2, 10);
    assert_in_range(kc_db_run(&db, "SELECT bytes FROM usage WHERE uid = 2", ""), 100000, 200000);
}

KC_TEST(the_limit_holds_for_any_mix_of_users_and_sizes)
{
    KC_DB(db);
    kc_sample_open(&db,
                   (struct kc_store_limits){.max_size = LIMIT, .max_size_per_user = LIMIT / 2});
    uint64_t seed = 1;
    for (int step = 0; step < 400; step++) {
        unsigned number = kc_random(&seed) % 60;
        assert_true(kc_sample_add(&db, (struct kc_sample){.number = number,
                                                          .size = (size_t)number * number * 50,
                                                          .uid = kc_random(&seed) % 6,
                                                          .idle_ms = kc_random(&seed) % 99999}));
        assert_true(kc_db_size(&db) <= LIMIT);
    }
    kc_assert_store_is_sound(&db);
}

KC_TEST(a_limit_below_the_empty_store_keeps_nothing)
{
    KC_DB(db);
    kc_sample_open(&db, (struct kc_store_limits){.max_size = 1});
    assert_int_equal(kc_db_size(&db), KC_EMPTY_STORE_BYTES);
    assert_true(kc_sample_add(&db, SAMPLE(.number = 1)));
    assert_false(kc_sample_is_served(&db, SAMPLE(.number = 1)));
}

KC_TEST(an_entry_stays_while_anyone_holds_it_and_then_its_space_returns)
{
    KC_DB(db);
    kc_sample_open(&db, (struct kc_store_limits){0});
    flood(&db, 1, 20);
    kc_sample_add(&db, SAMPLE(.number = 100, .uid = 2));
    assert_int_equal(kc_sample_gc(&db, 1, kc_wall_ms() - KC_HOUR_MS), 0);
    assert_int_equal(kc_sample_gc(&db, 1, kc_wall_ms()), 20);
    assert_true(kc_sample_is_served(&db, SAMPLE(.number = 100)));
    assert_int_equal(kc_sample_gc(&db, KC_EVERYONE, kc_wall_ms()), 1);
    kc_db_shrink(&db);
    assert_in_range(bytes_on_disk(), 1, KC_EMPTY_STORE_BYTES);
    kc_assert_store_is_sound(&db);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        KC_IN_FOLDER(what_is_recent_or_costly_stays),
        KC_IN_FOLDER(a_flood_evicts_its_own_entries),
        KC_IN_FOLDER(a_user_stays_within_the_quota),
        KC_IN_FOLDER(the_limit_holds_for_any_mix_of_users_and_sizes),
        KC_IN_FOLDER(a_limit_below_the_empty_store_keeps_nothing),
        KC_IN_FOLDER(an_entry_stays_while_anyone_holds_it_and_then_its_space_returns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
