/* The catalog with its transfers and the store's thread, on a real loop and a real database. */
#include "common/base/clock.h"
#include "daemon/cache/transfer.h"
#include "daemon/store/eviction.h"
#include "tests/unit/helpers/samples.h"
#include "tests/unit/helpers/unit.h"

static struct kc_config config;
static struct kc_db db;
static struct kc_catalog catalog;
static struct kc_user user = {.uid = 1, .config = &config};

static int start(void **state)
{
    kc_config_init(&config);
    kc_enter_folder(state);
    kc_sample_open(&db, (struct kc_store_limits){.max_size = 4 << 20});
    static struct kc_store store;
    assert_ok(kc_store_open(&store, uv_default_loop(), &db, kc_catalog_forget, &catalog));
    kc_catalog_init(&catalog, uv_default_loop(), &config, &store);
    return 0;
}

static void settle(void)
{
    while (catalog.transfers > 0 || !kc_store_is_idle(catalog.store))
        uv_run(uv_default_loop(), UV_RUN_ONCE);
}

static int stop(void **state)
{
    kc_transfer_save_uses(&catalog);
    settle();
    kc_store_close(catalog.store);
    kc_catalog_deinit(&catalog);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    kc_db_close(&db);
    return kc_leave_folder(state) || catalog.idle_bytes > 0 || user.queued_bytes > 0;
}

#define STARTED(test) cmocka_unit_test_setup_teardown(test, start, stop)

static struct kc_family *acquire(uint8_t number)
{
    struct kc_family *family = kc_transfer_acquire_family(&catalog, &(struct kc_digest){{number}});
    settle();
    assert_true(family->loaded);
    return family;
}

static void build(uint8_t number, size_t size)
{
    KC_BUFFER(noise);
    kc_append_noise(&noise, size, number);
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *artifact = kc_blob_copy(kc_buffer_span(&noise));
    struct kc_family *family = acquire(number);
    struct kc_entry *entry =
        kc_entry_new(&(struct kc_record){.request = family->request, .owner = KC_EVERYONE});
    kc_family_add(family, entry);
    assert_ok(kc_transfer_save(family, entry, artifact, kc_blob_span(artifact), &user,
                               "/private/k.cu", "sm_90"));
    kc_entry_unref(entry);
    kc_family_release(family);
    settle();
}

static bool is_served(uint8_t number, uid_t uid)
{
    struct kc_family *family = acquire(number);
    struct kc_entry *entry = KC_LIST_FIRST(&family->entries, struct kc_entry, family_link);
    if (entry && !entry->artifact)
        assert_ok(kc_transfer_load_artifact(family, entry));
    settle();
    bool served = !kc_list_empty(&family->entries);
    if (entry && served) {
        KC_BUFFER(noise);
        kc_append_noise(&noise, entry->artifact->size, number);
        assert_span_equal(kc_blob_span(entry->artifact), kc_buffer_span(&noise));
        kc_family_use(family, entry, uid, true);
    }
    kc_family_release(family);
    return served;
}

/* Only while the store's thread is idle. */
#define ASK_DATABASE(sql) kc_db_run(&db, sql, "")

KC_TEST(memory_is_bounded_and_the_rest_comes_from_the_disk)
{
    config.store_memory = 100000;
    for (uint8_t number = 0; number < 20; number++)
        build(number, number == 7 ? 500000 : 30000);
    for (uint8_t number = 0; number < 20; number++) {
        assert_true(is_served(number, 1));
        assert_in_range(catalog.idle_bytes, 1, config.store_memory);
    }
    assert_false(is_served(20, 1));
    assert_int_equal(catalog.families.count, 3);
}

KC_TEST(a_hot_entry_needs_no_disk_and_a_cold_one_is_checked)
{
    build(1, 1000);
    config.store_memory = 5000;
    build(2, 500000);
    ASK_DATABASE("UPDATE blobs SET data = substr(data, 2) WHERE length(data) > 500");
    assert_true(is_served(1, 1));
    assert_false(is_served(2, 1));
    assert_int_equal(ASK_DATABASE("SELECT count(*) FROM entries"), 1);
}

KC_TEST(uses_reach_the_disk_and_make_holders)
{
    build(1, 1000);
    for (uid_t uid = 0; uid < 600; uid++)
        assert_true(is_served(1, uid) && is_served(1, uid));
    kc_transfer_save_uses(&catalog);
    settle();
    assert_int_equal(ASK_DATABASE("SELECT count(*) FROM holds WHERE hits = 2"), 600);
    assert_true(ASK_DATABASE("SELECT name = 'k.cu' FROM entries"));
    kc_assert_store_is_sound(&db);
}

KC_TEST(what_the_store_evicts_leaves_memory_too)
{
    for (uint8_t number = 0; number < 10; number++)
        build(number, 1 << 20);
    assert_int_equal(catalog.families.count, ASK_DATABASE("SELECT count(*) FROM entries"));
    assert_false(is_served(0, 1));
    assert_true(is_served(9, 1));
}

KC_TEST(an_entry_too_large_to_store_is_served_and_evicts_nothing)
{
    build(1, 1000);
    build(2, 5 << 20);
    assert_true(is_served(2, 1));
    assert_int_equal(ASK_DATABASE("SELECT count(*) FROM entries"), 1);
}

KC_TEST(an_entry_that_nearly_fits_evicts_nothing_either)
{
    build(1, 1000);
    build(2, (4 << 20) - 20000);
    assert_true(is_served(1, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STARTED(memory_is_bounded_and_the_rest_comes_from_the_disk),
        STARTED(a_hot_entry_needs_no_disk_and_a_cold_one_is_checked),
        STARTED(uses_reach_the_disk_and_make_holders),
        STARTED(what_the_store_evicts_leaves_memory_too),
        STARTED(an_entry_too_large_to_store_is_served_and_evicts_nothing),
        STARTED(an_entry_that_nearly_fits_evicts_nothing_either),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
