#include "daemon/base/thread_pool.h"
#include "daemon/base/waiter.h"
#include "tests/unit/helpers/unit.h"

static struct kc_work items[100];
static int dones, frees;

static int fail_loudly(struct kc_work *work)
{
    (void)work;
    return kc_fail(KC_EIO, "alice's log");
}

static void fail_loudly_cb(struct kc_work *work, int rc)
{
    (void)work;
    assert_fails(rc, KC_EIO, "alice's log");
    dones++;
}

static void count_free(struct kc_work *work)
{
    (void)work;
    frees++;
}

static const struct kc_work_type failing = {fail_loudly, fail_loudly_cb, count_free};

KC_TEST(every_item_is_freed_and_only_those_not_cancelled_are_done)
{
    struct kc_thread_pool *pool;
    dones = frees = 0;
    assert_ok(kc_thread_pool_new(&pool, uv_default_loop(), 0, 3, NULL));
    for (size_t i = 0; i < 50; i++) {
        kc_work_start(&items[i], &failing, uv_default_loop());
        kc_thread_pool_submit(pool, &items[50 + i], &failing, i % 3);
    }
    for (size_t i = 0; i < 50; i += 2) {
        kc_work_cancel(&items[i]);
        kc_thread_pool_cancel(pool, &items[50 + i]);
    }
    while (frees < 100)
        uv_run(uv_default_loop(), UV_RUN_ONCE);
    assert_int_equal(dones, 50);
    kc_thread_pool_close(pool);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

static int fail_silently(struct kc_work *work)
{
    (void)work;
    return KC_EIO;
}

static void fail_silently_cb(struct kc_work *work, int rc)
{
    (void)work;
    assert_string_equal(kc_error_message(), kc_strerror(rc));
    dones++;
}

KC_TEST(a_failure_without_a_message_does_not_get_that_of_earlier_work)
{
    static const struct kc_work_type silent = {fail_silently, fail_silently_cb, NULL};
    dones = 0;
    for (size_t i = 0; i < KC_COUNT(items); i++)
        kc_work_start(&items[i], i % 2 ? &silent : &failing, uv_default_loop());
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    assert_int_equal(dones, 100);
}

static void wake(struct kc_waiter *waiter)
{
    (void)waiter;
    assert_string_equal(kc_error_message(), "");
    kc_error_set("bob's log");
}

KC_TEST(no_message_passes_between_a_waiter_and_whoever_wakes_it)
{
    kc_error_set("alice's log");
    kc_waiter_wake(&(struct kc_waiter){.wake = wake});
    assert_string_equal(kc_error_message(), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_item_is_freed_and_only_those_not_cancelled_are_done),
        cmocka_unit_test(a_failure_without_a_message_does_not_get_that_of_earlier_work),
        cmocka_unit_test(no_message_passes_between_a_waiter_and_whoever_wakes_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
