#include <semaphore.h>

#include "daemon/remote/dispatcher.h"
#include "tests/unit/helpers/unit.h"

/* A task that hangs, as on a dead file server, until the test lets it go. */
struct errand {
    struct kc_task task;
    bool hangs;
    int rc;
    atomic_int dones, frees;
};

static sem_t gate;
static uv_loop_t loop;
static struct kc_crew *crew;

#define OF_TASK(pointer) KC_CONTAINER(pointer, struct errand, task)

static int run(struct kc_task *task, struct kc_session *session)
{
    (void)session;
    return OF_TASK(task)->hangs ? sem_wait(&gate) : 0;
}

static void done(struct kc_task *task, int rc)
{
    OF_TASK(task)->rc = rc;
    OF_TASK(task)->dones++;
}

static void count_free(struct kc_task *task)
{
    OF_TASK(task)->frees++;
}

static const struct kc_task_type quick = {false, run, done, count_free},
                                 bulky = {true, run, done, count_free};

#define RUN_UNTIL(condition)                                                                       \
    while (!(condition))                                                                           \
    uv_run(&loop, UV_RUN_ONCE)

static void start(uint64_t timeout_ms)
{
    struct kc_site *site = malloc(sizeof(*site));
    *site = (struct kc_site){.address.folder = ".", .timeout_ms = timeout_ms};
    assert_ok(sem_init(&gate, 0, 0) || uv_loop_init(&loop) || kc_crew_new(&crew, &loop, site));
}

static void stop(void)
{
    kc_crew_close(crew);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_ok(uv_loop_close(&loop));
}

KC_TEST(threads_that_hang_fail_every_task_until_the_backend_is_back)
{
    static struct errand errands[10], late;
    start(100);
    for (size_t i = 0; i < KC_COUNT(errands); i++) {
        errands[i].hangs = true;
        kc_crew_submit(crew, &errands[i].task, &quick, KC_HOUR_MS);
    }
    RUN_UNTIL(kc_crew_is_idle(crew));
    assert_contains(kc_crew_outage(crew), "no answer within 100");
    kc_crew_submit(crew, &late.task, &bulky, KC_HOUR_MS);
    RUN_UNTIL(late.frees);
    assert_int_equal(late.rc, KC_EUNREACHABLE);

    for (size_t i = 0; i < KC_COUNT(errands); i++)
        sem_post(&gate);
    for (size_t i = 0; i < KC_COUNT(errands); i++) {
        RUN_UNTIL(errands[i].frees);
        assert_int_equal(errands[i].rc, KC_EUNREACHABLE);
        assert_int_equal(errands[i].dones, 1);
    }
    RUN_UNTIL(!kc_crew_outage(crew));
    stop();
}

KC_TEST(transfers_hold_up_neither_leases_nor_the_end)
{
    static struct errand transfers[6], lease, impatient;
    start(KC_HOUR_MS);
    for (size_t i = 0; i < KC_COUNT(transfers); i++) {
        transfers[i].hangs = true;
        kc_crew_submit(crew, &transfers[i].task, &bulky, KC_HOUR_MS);
    }
    kc_crew_submit(crew, &impatient.task, &bulky, 1);
    kc_crew_submit(crew, &lease.task, &quick, KC_HOUR_MS);
    RUN_UNTIL(lease.dones && impatient.dones);
    assert_int_equal(lease.rc, 0);
    assert_int_equal(impatient.rc, KC_EUNREACHABLE);
    assert_null(kc_crew_outage(crew));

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
        cmocka_unit_test(threads_that_hang_fail_every_task_until_the_backend_is_back),
        cmocka_unit_test(transfers_hold_up_neither_leases_nor_the_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
