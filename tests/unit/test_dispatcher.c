#include <semaphore.h>

#include "daemon/backends/folder.h"
#include "daemon/remote/dispatcher.h"
#include "tests/unit/helpers/unit.h"

#define ITEMS 60

/* Work that hangs, as on a dead file server, until the test lets it go. */
struct item {
    struct kc_remote_work work;
    bool hangs;
    int rc;
    atomic_int dones, frees;
};

static sem_t gate;
static uv_loop_t loop;
static struct kc_dispatcher *dispatcher;

#define OF_WORK(pointer) KC_CONTAINER(pointer, struct item, work)

static int run(struct kc_remote_work *work, struct kc_session *session)
{
    (void)session;
    return OF_WORK(work)->hangs ? sem_wait(&gate) : 0;
}

static void done(struct kc_remote_work *work, int rc)
{
    OF_WORK(work)->rc = rc;
    OF_WORK(work)->dones++;
}

static void count_free(struct kc_remote_work *work)
{
    OF_WORK(work)->frees++;
}

static const struct kc_remote_work_type quick = {false, run, done, count_free},
                                        bulky = {true, run, done, count_free};

#define RUN_UNTIL(condition)                                                                       \
    while (!(condition))                                                                           \
    uv_run(&loop, UV_RUN_ONCE)

static void start(uint64_t timeout_ms)
{
    static struct kc_endpoint endpoint = {.address.folder = "."};
    endpoint.timeout_ms = timeout_ms;
    assert_ok(sem_init(&gate, 0, 0) || uv_loop_init(&loop) ||
              kc_dispatcher_new(&dispatcher, &loop, &kc_folder_backend, &endpoint));
}

static void stop(void)
{
    kc_dispatcher_close(dispatcher);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_ok(uv_loop_close(&loop));
}

KC_TEST(threads_that_hang_fail_all_work_until_the_backend_is_back)
{
    static struct item items[10], late;
    start(100);
    for (size_t i = 0; i < KC_COUNT(items); i++) {
        items[i].hangs = true;
        kc_dispatcher_submit(dispatcher, &items[i].work, &quick, KC_HOUR_MS);
    }
    RUN_UNTIL(kc_dispatcher_is_idle(dispatcher));
    assert_contains(kc_dispatcher_outage(dispatcher), "no answer within 100");
    kc_dispatcher_submit(dispatcher, &late.work, &bulky, KC_HOUR_MS);
    RUN_UNTIL(late.frees);
    assert_int_equal(late.rc, KC_EUNREACHABLE);

    for (size_t i = 0; i < KC_COUNT(items); i++)
        sem_post(&gate);
    for (size_t i = 0; i < KC_COUNT(items); i++) {
        RUN_UNTIL(items[i].frees);
        assert_int_equal(items[i].rc, KC_EUNREACHABLE);
        assert_int_equal(items[i].dones, 1);
    }
    RUN_UNTIL(!kc_dispatcher_outage(dispatcher));
    stop();
}

KC_TEST(one_item_that_hangs_while_others_are_answered_fails_alone)
{
    static struct item stalled = {.hangs = true}, other;
    start(1000);
    kc_dispatcher_submit(dispatcher, &stalled.work, &quick, KC_HOUR_MS);
    while (!stalled.dones) {
        other.frees = 0;
        kc_dispatcher_submit(dispatcher, &other.work, &quick, KC_HOUR_MS);
        RUN_UNTIL(other.frees);
        assert_ok(other.rc);
        usleep(5000);
    }
    assert_int_equal(stalled.rc, KC_EUNREACHABLE);
    assert_null(kc_dispatcher_outage(dispatcher));
    sem_post(&gate);
    RUN_UNTIL(stalled.frees);
    stop();
}

KC_TEST(transfers_hold_up_neither_leases_nor_the_end)
{
    static struct item transfers[KC_MAX_WINDOW + 2], lease, hurried;
    start(KC_HOUR_MS);
    for (size_t i = 0; i < KC_COUNT(transfers); i++) {
        transfers[i].hangs = true;
        kc_dispatcher_submit(dispatcher, &transfers[i].work, &bulky, KC_HOUR_MS);
    }
    kc_dispatcher_submit(dispatcher, &hurried.work, &bulky, 1);
    kc_dispatcher_submit(dispatcher, &lease.work, &quick, KC_HOUR_MS);
    RUN_UNTIL(lease.dones && hurried.dones);
    assert_int_equal(lease.rc, 0);
    assert_int_equal(hurried.rc, KC_EUNREACHABLE);
    assert_null(kc_dispatcher_outage(dispatcher));

    stop();
    for (size_t i = 0; i < KC_COUNT(transfers); i++) {
        assert_int_equal(transfers[i].dones, 1);
        sem_post(&gate);
    }
    for (size_t i = 0; i < KC_COUNT(transfers); i++)
        while (!transfers[i].frees)
            sched_yield();
}

static size_t count_started(const struct item *items, size_t count)
{
    size_t started = 0;
    for (size_t i = 0; i < count; i++)
        started += items[i].work.in_window;
    return started;
}

static void enqueue_hanging(struct item *items, size_t count, uint64_t bytes)
{
    for (size_t i = 0; i < count; i++) {
        items[i].hangs = true;
        kc_dispatcher_enqueue(dispatcher, &items[i].work, &bulky, KC_HOUR_MS, bytes, false);
    }
}

static void let_go(struct item *items, size_t count, size_t total)
{
    for (size_t i = 0; i < count; i++)
        sem_post(&gate);
    for (size_t done = 0; done < total;) {
        uv_run(&loop, UV_RUN_ONCE);
        done = 0;
        for (size_t i = 0; i < ITEMS; i++)
            done += (size_t)items[i].dones;
    }
}

KC_TEST(the_window_widens_while_the_backend_is_quick_and_urgent_work_goes_first)
{
    static struct item items[ITEMS], urgent;
    start(KC_HOUR_MS);
    enqueue_hanging(items, ITEMS, 1000);
    assert_int_equal(count_started(items, ITEMS), 8);
    let_go(items, 8, 8);
    assert_int_equal(count_started(items, ITEMS), 8 + 32);

    kc_dispatcher_enqueue(dispatcher, &urgent.work, &bulky, KC_HOUR_MS, 0, true);
    let_go(items, 1, 9);
    assert_true(urgent.work.in_window);
    let_go(items, ITEMS - 9, ITEMS);
    stop();
}

KC_TEST(urgent_work_starts_in_its_order_and_has_a_deadline)
{
    static struct item items[ITEMS];
    start(KC_HOUR_MS);
    enqueue_hanging(items, ITEMS - 1, 100 << 20);
    kc_dispatcher_make_urgent(&items[20].work);
    kc_dispatcher_make_urgent(&items[30].work);
    kc_dispatcher_make_urgent(&items[20].work);
    let_go(items, 1, 1);
    assert_true(items[20].work.in_window);
    assert_int_equal(count_started(items, ITEMS), 4 + 1);

    struct item *last = &items[ITEMS - 1];
    kc_dispatcher_enqueue(dispatcher, &last->work, &bulky, 1, 0, false);
    kc_dispatcher_make_urgent(&last->work);
    RUN_UNTIL(last->dones);
    assert_int_equal(last->rc, KC_EUNREACHABLE);
    let_go(items, ITEMS - 2, ITEMS);
    stop();
}

KC_TEST(large_transfers_go_four_at_a_time)
{
    static struct item items[ITEMS];
    start(KC_HOUR_MS);
    enqueue_hanging(items, ITEMS, 100 << 20);
    let_go(items, 10, 10);
    assert_int_equal(count_started(items, ITEMS), 10 + 4);
    let_go(items, ITEMS - 10, ITEMS);
    stop();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_that_hang_fail_all_work_until_the_backend_is_back),
        cmocka_unit_test(one_item_that_hangs_while_others_are_answered_fails_alone),
        cmocka_unit_test(transfers_hold_up_neither_leases_nor_the_end),
        cmocka_unit_test(the_window_widens_while_the_backend_is_quick_and_urgent_work_goes_first),
        cmocka_unit_test(urgent_work_starts_in_its_order_and_has_a_deadline),
        cmocka_unit_test(large_transfers_go_four_at_a_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
