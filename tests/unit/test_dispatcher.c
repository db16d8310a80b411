#include <semaphore.h>

#include "daemon/backends/folder.h"
#include "daemon/remote/dispatcher.h"
#include "tests/unit/helpers/unit.h"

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

KC_TEST(transfers_hold_up_neither_leases_nor_the_end)
{
    static struct item transfers[6], lease, hurried;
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_that_hang_fail_all_work_until_the_backend_is_back),
        cmocka_unit_test(transfers_hold_up_neither_leases_nor_the_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
