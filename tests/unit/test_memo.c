#include "daemon/cache/memo.h"
#include "tests/unit/helpers/unit.h"

#define MEMO(name)                                                                                 \
    KC_CLEANUP(kc_memo_deinit) struct kc_memo name;                                                \
    kc_memo_init(&(name))

/* The first byte of the digest, or 0. */
static int recall(struct kc_memo *memo, uid_t uid, const char *file)
{
    struct kc_digest digest;
    return kc_memo_get(memo, uid, kc_span_text(file), &digest) ? digest.bytes[0] : 0;
}

static void put(struct kc_memo *memo, uid_t uid, const char *file, uint8_t digest)
{
    kc_memo_put(memo, uid, kc_span_text(file), &(struct kc_digest){{digest}});
}

KC_TEST(a_users_notes_serve_no_one_else_also_after_a_restart)
{
    MEMO(memo);
    put(&memo, 1, "a", 7);
    put(&memo, 2, "a", 8);
    put(&memo, 1, "a", 9);
    KC_CLEANUP(kc_buffer_deinit) struct kc_buffer batch = kc_memo_take_unsaved(&memo);
    put(&memo, 1, "a", 9);
    assert_int_equal(memo.unsaved.size, 0);

    MEMO(restored);
    kc_memo_restore(&restored, kc_buffer_span(&batch));
    assert_int_equal(recall(&restored, 1, "a"), 9);
    assert_int_equal(recall(&restored, 2, "a"), 8);
    assert_int_equal(recall(&restored, 3, "a"), 0);
}

KC_TEST(a_flood_pushes_out_only_its_own_unused_notes)
{
    MEMO(memo);
    put(&memo, 1, "unused", 1);
    put(&memo, 1, "used", 2);
    put(&memo, 2, "another's", 3);
    for (int i = 0; i < 5000; i++) {
        KC_BUFFER(file);
        kc_buffer_printf(&file, "%04000d", i);
        put(&memo, 1, file.data, 4);
        assert_int_equal(recall(&memo, 1, "used"), 2);
    }
    assert_int_equal(recall(&memo, 1, "unused"), 0);
    assert_int_equal(recall(&memo, 2, "another's"), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_users_notes_serve_no_one_else_also_after_a_restart),
        cmocka_unit_test(a_flood_pushes_out_only_its_own_unused_notes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
