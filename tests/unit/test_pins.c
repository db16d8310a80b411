#include "common/base/clock.h"
#include "daemon/store/eviction.h"
#include "daemon/store/packed_entry.h"
#include "daemon/store/pins.h"
#include "tests/unit/helpers/samples.h"
#include "tests/unit/helpers/unit.h"

#define LIMIT (UINT64_C(1) << 20)
#define SAMPLE(...) ((struct kc_sample){.size = 50000, __VA_ARGS__})

static int64_t id_of(struct kc_db *db, uid_t uid, struct kc_sample sample)
{
    struct kc_record record = kc_sample_record(sample);
    struct kc_digest key = kc_record_key(&record);
    return kc_db_find_held(db, uid, &key, &(struct kc_uids){0});
}

/* Adds samples that are long unused, and pins them. */
static int pin(struct kc_db *db, uid_t uid, unsigned first, unsigned count, uint64_t until_ms)
{
    KC_BUFFER(ids);
    for (unsigned number = first; number < first + count; number++) {
        kc_sample_add(db, SAMPLE(.number = number, .uid = uid, .idle_ms = KC_HOUR_MS));
        kc_buffer_append(&ids, KC_SPAN_OF((int64_t){id_of(db, uid, SAMPLE(.number = number))}));
    }
    int rc = kc_db_pin(db, uid, kc_buffer_span(&ids), until_ms);
    kc_db_reset(db);
    return rc;
}

static unsigned count_served(struct kc_db *db, unsigned first, unsigned count)
{
    unsigned served = 0;
    for (unsigned number = first; number < first + count; number++)
        served += kc_sample_is_served(db, SAMPLE(.number = number));
    return served;
}

static void flood(struct kc_db *db, uid_t uid)
{
    for (unsigned number = 100; number < 140; number++) {
        kc_sample_add(db, SAMPLE(.number = number, .uid = uid));
        assert_true(kc_db_size(db) <= db->limits.max_size);
    }
    kc_assert_store_is_sound(db);
}

static uint64_t in_an_hour(void)
{
    return kc_wall_ms() + KC_HOUR_MS;
}

KC_TEST(a_pin_outlasts_floods_and_gc_until_it_ends)
{
    KC_DB(db);
    kc_sample_open(&db, (struct kc_store_limits){.max_size = LIMIT});
    assert_ok(pin(&db, 1, 0, 14, in_an_hour()));
    assert_ok(pin(&db, 1, 0, 14, kc_wall_ms() - 1)); /* which shortens nothing */
    assert_ok(pin(&db, 1, 20, 2, kc_wall_ms() - 1));
    flood(&db, 1);
    flood(&db, 2); /* who holds less than the average, yet is the only one who can give */
    while (kc_sample_gc(&db, KC_EVERYONE, kc_wall_ms()))
        ;
    assert_int_equal(count_served(&db, 0, 14), 14);
    assert_int_equal(kc_db_run(&db, "SELECT count(*) FROM entries", ""), 14);
}

KC_TEST(a_pin_outlasts_newer_versions)
{
    KC_DB(db);
    kc_sample_open(&db, (struct kc_store_limits){0});
    assert_ok(pin(&db, 0, 0, 1, in_an_hour()));
    for (unsigned version = 1; version < 2 * KC_KEPT_VERSIONS; version++)
        kc_sample_add(&db, (struct kc_sample){.version = version});
    assert_ok(kc_db_run(&db, "UPDATE holds SET used_ms = entry", ""));
    kc_sample_add(&db, (struct kc_sample){.version = 2 * KC_KEPT_VERSIONS});
    assert_int_equal(count_served(&db, 0, 1), 1);
}

KC_TEST(pins_past_the_quota_are_refused_whole)
{
    KC_DB(db);
    kc_sample_open(&db, (struct kc_store_limits){.max_size = LIMIT, .max_size_per_user = 300000});
    assert_ok(pin(&db, 1, 0, 3, in_an_hour()));
    assert_in_range(kc_db_room(&db, 1), 85000, 90000);
    assert_fails(pin(&db, 1, 3, 2, in_an_hour()), KC_ELIMIT, "store.max_size_per_user");
    flood(&db, 1);
    assert_int_equal(count_served(&db, 0, 5), 3);
}

KC_TEST(all_pins_together_leave_room_in_the_store)
{
    KC_DB(db);
    kc_sample_open(&db, (struct kc_store_limits){.max_size = LIMIT});
    assert_ok(pin(&db, 1, 0, 15, in_an_hour()));
    assert_ok(pin(&db, 2, 0, 15, in_an_hour())); /* the same entries */
    assert_fails(pin(&db, 3, 20, 2, in_an_hour()), KC_ELIMIT, "80% of store.max_size)");
}

KC_TEST(a_key_finds_only_what_the_user_holds)
{
    KC_DB(db);
    kc_sample_open(&db, (struct kc_store_limits){0});
    kc_sample_add(&db, SAMPLE(.uid = 1));
    assert_int_not_equal(id_of(&db, 1, SAMPLE()), 0);
    assert_int_equal(id_of(&db, 2, SAMPLE()), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        KC_IN_FOLDER(a_pin_outlasts_floods_and_gc_until_it_ends),
        KC_IN_FOLDER(a_pin_outlasts_newer_versions),
        KC_IN_FOLDER(pins_past_the_quota_are_refused_whole),
        KC_IN_FOLDER(all_pins_together_leave_room_in_the_store),
        KC_IN_FOLDER(a_key_finds_only_what_the_user_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
