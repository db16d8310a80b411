#include <sys/stat.h>

#include "tests/unit/helpers/samples.h"
#include "tests/unit/helpers/unit.h"

#define FILE_BYTES(name, path)                                                                     \
    KC_CLEANUP(kc_buffer_deinit) struct kc_buffer name = kc_read_file(path)

static const struct kc_sample first = {.number = 1}, second = {.number = 2};

static void fill_store(void)
{
    KC_DB(db);
    kc_sample_open(&db, (struct kc_store_limits){0});
    assert_true(kc_sample_add(&db, first));
}

KC_TEST(entries_outlive_the_connection)
{
    fill_store();
    KC_DB(db);
    kc_sample_open(&db, (struct kc_store_limits){0});
    assert_true(kc_sample_is_served(&db, first));
    assert_false(kc_sample_is_served(&db, second));
    assert_true(kc_db_run(&db, "SELECT journal_mode = 'wal' FROM pragma_journal_mode", ""));
    kc_assert_store_is_sound(&db);
}

KC_TEST(a_newer_store_is_refused_untouched_even_with_its_version_still_in_the_log)
{
    KC_DB(db);
    kc_sample_open(&db, (struct kc_store_limits){0});
    kc_db_run(&db, "PRAGMA user_version = 99", "");
    sqlite3_db_config(db.handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    kc_db_close(&db);

    FILE_BYTES(file, KC_STORE_FILE);
    FILE_BYTES(log, KC_STORE_FILE "-wal");
    assert_fails(kc_db_open(&db, ".", (struct kc_store_limits){0}), KC_EIO,
                 "99, of a newer release");
    FILE_BYTES(file_after, KC_STORE_FILE);
    FILE_BYTES(log_after, KC_STORE_FILE "-wal");
    assert_span_equal(kc_buffer_span(&file), kc_buffer_span(&file_after));
    assert_span_equal(kc_buffer_span(&log), kc_buffer_span(&log_after));
}

KC_TEST(a_file_that_is_no_database_is_set_aside)
{
    kc_write_text(KC_STORE_FILE, "This is no database, but somebody may want it back.");
    fill_store();
    FILE_BYTES(kept, KC_STORE_FILE ".damaged");
    assert_contains(kc_buffer_text(&kept), "want it back");
}

KC_TEST(a_store_cut_short_is_set_aside)
{
    fill_store();
    assert_ok(truncate(KC_STORE_FILE, 5000));
    fill_store();
    assert_int_equal(kc_file_size(KC_STORE_FILE ".damaged"), 5000);
}

KC_TEST(a_store_with_a_damaged_trigger_is_set_aside)
{
    fill_store();
    FILE_BYTES(file, KC_STORE_FILE);
    const char *text = "entries + 1 WHERE uid = -1";
    for (char *at = file.data;
         (at = memmem(at, file.size - (size_t)(at - file.data), text, strlen(text)));)
        at[strlen(text) - 2] = '\r';
    kc_write_file(KC_STORE_FILE, kc_buffer_span(&file));
    fill_store();
    assert_int_equal(kc_file_size(KC_STORE_FILE ".damaged"), file.size);
}

KC_TEST(damage_in_use_empties_the_store_and_says_so)
{
    KC_DB(db);
    kc_sample_open(&db, (struct kc_store_limits){0});
    kc_db_run(&db, "DROP TABLE blobs", "");
    assert_false(kc_sample_add(&db, first));
    assert_true(db.emptied);
    assert_true(kc_sample_add(&db, first));
    kc_assert_store_is_sound(&db);
}

KC_TEST(a_store_that_cannot_be_opened_is_tried_again)
{
    assert_ok(mkdir(KC_STORE_FILE, 0700));
    KC_DB(db);
    kc_sample_open(&db, (struct kc_store_limits){0});
    assert_false(kc_sample_add(&db, first));
    assert_true(db.trouble[0]);

    assert_ok(rmdir(KC_STORE_FILE));
    db.opened_ms -= 60000;
    assert_false(kc_sample_is_served(&db, first));
    assert_true(kc_sample_add(&db, first));
    assert_string_equal(db.trouble, "");
}

KC_TEST(a_read_only_store_serves_what_it_has)
{
    fill_store();
    assert_ok(chmod(KC_STORE_FILE, 0444) || chmod(".", 0555));
    uid_t uid = geteuid();
    assert_ok(uid == 0 ? seteuid(61000) : 0);
    KC_DB(db);
    int rc = kc_db_open(&db, ".", (struct kc_store_limits){.max_size = 1 << 30});
    bool added = kc_sample_add(&db, second), served = kc_sample_is_served(&db, first);
    assert_ok(seteuid(uid) || chmod(".", 0700));
    assert_true(rc == 0 && served && !added);
}

KC_TEST(a_store_that_is_writable_again_has_no_trouble)
{
    fill_store();
    assert_ok(chmod(KC_STORE_FILE, 0444) || chmod(".", 0555));
    uid_t uid = geteuid();
    assert_ok(uid == 0 ? seteuid(61000) : 0);
    KC_DB(db);
    int rc = kc_db_open(&db, ".", (struct kc_store_limits){.max_size = 1 << 30});
    assert_ok(seteuid(uid) || chmod(".", 0700) || chmod(KC_STORE_FILE, 0600));
    assert_true(rc == 0 && *db.trouble);

    db.opened_ms = 0;
    kc_db_restore(&db);
    assert_string_equal(db.trouble, "");
    assert_true(kc_sample_add(&db, second));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        KC_IN_FOLDER(entries_outlive_the_connection),
        KC_IN_FOLDER(a_newer_store_is_refused_untouched_even_with_its_version_still_in_the_log),
        KC_IN_FOLDER(a_file_that_is_no_database_is_set_aside),
        KC_IN_FOLDER(a_store_cut_short_is_set_aside),
        KC_IN_FOLDER(a_store_with_a_damaged_trigger_is_set_aside),
        KC_IN_FOLDER(damage_in_use_empties_the_store_and_says_so),
        KC_IN_FOLDER(a_store_that_cannot_be_opened_is_tried_again),
        KC_IN_FOLDER(a_read_only_store_serves_what_it_has),
        KC_IN_FOLDER(a_store_that_is_writable_again_has_no_trouble),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
