#include "daemon/store/peaks.h"
#include "tests/unit/helpers/samples.h"
#include "tests/unit/helpers/unit.h"

#define KEY(...) (&(struct kc_peak_key){__VA_ARGS__})

KC_TEST(a_user_keeps_only_the_latest_peaks_and_costs_others_none)
{
    KC_DB(db);
    kc_sample_open(&db, (struct kc_store_limits){.max_size = 1 << 20});
    kc_db_add_peak(&db, KEY(1, UINT64_MAX, 0), 77);
    for (uint64_t source = 0; source < 100; source++)
        kc_db_add_peak(&db, KEY(2, UINT64_MAX, source), 1000 - source);

    struct kc_peaks peaks = kc_db_read_peaks(&db, KEY(2, UINT64_MAX, 99));
    assert_int_equal(peaks.own_bytes, 901);
    assert_int_equal(peaks.siblings, 32);
    assert_int_equal(peaks.sibling_bytes, 932);
    kc_db_reset(&db);
    assert_int_equal(kc_db_read_peaks(&db, KEY(1, UINT64_MAX, 0)).own_bytes, 77);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        KC_IN_FOLDER(a_user_keeps_only_the_latest_peaks_and_costs_others_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
