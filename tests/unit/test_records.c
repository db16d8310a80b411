#include "common/base/clock.h"
#include "tests/unit/helpers/samples.h"
#include "tests/unit/helpers/unit.h"

#define OPEN_DB(name)                                                                              \
    KC_DB(name);                                                                                   \
    kc_sample_open(&(name), (struct kc_store_limits){0})

static const struct kc_sample sample = {.number = 1};

KC_TEST(damage_to_any_part_drops_the_entry_and_a_rebuild_mends_it)
{
    static const char *const damages[] = {
        "UPDATE entries SET owner = 5",
        "UPDATE entries SET artifact = trace",
        "UPDATE entries SET seal = x''",
        "UPDATE blobs SET data = zeroblob(length(data)) WHERE length(data) < 500",
        "UPDATE blobs SET data = (SELECT data FROM blobs WHERE length(data) < 500)",
        "DELETE FROM blobs WHERE length(data) > 500",
    };
    OPEN_DB(db);
    assert_true(kc_sample_add(&db, sample));
    for (size_t i = 0; i < KC_COUNT(damages); i++) {
        kc_db_run(&db, damages[i], "");
        assert_false(kc_sample_is_served(&db, sample));
        assert_int_equal(kc_db_run(&db, "SELECT count(*) FROM entries", ""), 0);
        assert_true(kc_sample_add(&db, sample) && kc_sample_is_served(&db, sample));

        kc_db_run(&db, damages[i], "");
        assert_false(kc_db_verify(&db, 1));
        assert_true(kc_sample_add(&db, sample) && kc_db_verify(&db, 1));
    }
    assert_false(db.emptied);
}

KC_TEST(a_new_artifact_for_the_same_trace_takes_the_place_of_the_old)
{
    OPEN_DB(db);
    struct kc_sample rebuilt = {.number = 1, .size = 77};
    assert_true(kc_sample_add(&db, sample) && kc_sample_add(&db, rebuilt));
    assert_true(kc_sample_is_served(&db, rebuilt));
    kc_assert_store_is_sound(&db);

    struct kc_record old = kc_sample_record(sample);
    struct kc_dropped dropped = {old.request, kc_record_seal(&old)};
    assert_span_equal(kc_buffer_span(&db.dropped), KC_SPAN_OF(dropped));
}

static int64_t publish(struct kc_db *db, int64_t publisher)
{
    struct kc_new_record added = {.record = {.owner = KC_EVERYONE, .publisher = publisher},
                                  .name = "",
                                  .arch = "",
                                  .packed_trace = KC_SPAN("", 0),
                                  .packed_artifact = KC_SPAN("", 0)};
    struct kc_record stored;
    assert_true(kc_db_read_record(db, kc_db_add(db, &added), &stored));
    return stored.publisher;
}

KC_TEST(the_same_bytes_get_the_latest_known_publisher_until_a_daemon_builds_them)
{
    OPEN_DB(db);
    assert_int_equal(publish(&db, KC_PUBLISHER_UNKNOWN), KC_PUBLISHER_UNKNOWN);
    assert_int_equal(publish(&db, 0), 0);
    assert_int_equal(publish(&db, 7), 7);
    assert_int_equal(publish(&db, KC_PUBLISHER_UNKNOWN), 7);
    assert_int_equal(publish(&db, KC_PUBLISHER_DAEMON), KC_PUBLISHER_DAEMON);
    assert_int_equal(publish(&db, 7), KC_PUBLISHER_DAEMON);
}

KC_TEST(a_publisher_is_kept_by_an_old_store_that_could_not_be_written_at_first)
{
    OPEN_DB(old);
    kc_db_run(&old, "DROP TRIGGER publisher_removed", "");
    kc_db_run(&old, "DROP TABLE publishers", "");
    kc_db_begin(&old);
    OPEN_DB(db);
    assert_true(db.has_stand_ins);
    kc_db_commit(&old);
    assert_int_equal(publish(&db, 7), 7);
    kc_db_reset(&db);

    OPEN_DB(restarted);
    assert_int_equal(publish(&restarted, KC_PUBLISHER_UNKNOWN), 7);
}

KC_TEST(a_users_many_versions_push_out_only_their_own)
{
    OPEN_DB(db);
    struct kc_sample anothers = {.uid = 2, .version = 999, .idle_ms = 99999};
    assert_true(kc_sample_add(&db, anothers));
    for (unsigned version = 0; version <= KC_MAX_VERSIONS; version++)
        assert_true(kc_sample_add(&db, (struct kc_sample){.uid = 1, .version = version}));
    assert_false(kc_sample_is_served(&db, (struct kc_sample){.version = 0}));
    assert_true(kc_sample_is_served(&db, (struct kc_sample){.version = 1}));
    assert_true(kc_sample_is_served(&db, anothers));
    kc_assert_store_is_sound(&db);
}

KC_TEST(of_idle_versions_only_the_latest_stay)
{
    OPEN_DB(db);
    for (unsigned version = 0; version <= KC_KEPT_VERSIONS; version++)
        assert_true(kc_sample_add(
            &db, (struct kc_sample){.version = version, .idle_ms = 2 * KC_IDLE_VERSION_MS}));
    assert_false(kc_sample_is_served(&db, (struct kc_sample){.version = 0}));
    assert_true(kc_sample_is_served(&db, (struct kc_sample){.version = 1}));
}

static void collect(void *batches, struct kc_span batch)
{
    kc_buffer_append(batches, batch);
}

KC_TEST(memos_last_until_a_reboot)
{
    OPEN_DB(db);
    KC_BUFFER(batches);
    kc_db_add_memo(&db, "boot 1", kc_span_text("a"));
    kc_db_add_memo(&db, "boot 1", kc_span_text("b"));
    kc_db_load_memos(&db, "boot 2", collect, &batches);
    kc_db_load_memos(&db, "boot 1", collect, &batches);
    kc_db_add_memo(&db, "boot 2", kc_span_text("c"));
    kc_db_load_memos(&db, "boot 1", collect, &batches);
    assert_string_equal(batches.data, "ab");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        KC_IN_FOLDER(damage_to_any_part_drops_the_entry_and_a_rebuild_mends_it),
        KC_IN_FOLDER(a_new_artifact_for_the_same_trace_takes_the_place_of_the_old),
        KC_IN_FOLDER(the_same_bytes_get_the_latest_known_publisher_until_a_daemon_builds_them),
        KC_IN_FOLDER(a_publisher_is_kept_by_an_old_store_that_could_not_be_written_at_first),
        KC_IN_FOLDER(a_users_many_versions_push_out_only_their_own),
        KC_IN_FOLDER(of_idle_versions_only_the_latest_stay),
        KC_IN_FOLDER(memos_last_until_a_reboot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
