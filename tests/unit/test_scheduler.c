#include "daemon/users/scheduler.h"
#include "tests/unit/helpers/unit.h"

static struct kc_scheduler scheduler;
static struct kc_users users;
static struct kc_buffer started; /* a letter for each build */

static struct build {
    struct kc_slot slot;
    struct kc_waiter waiter;
} builds[32];
static size_t build_count;

static void note_start(struct kc_waiter *waiter)
{
    kc_buffer_printf(&started, "%c", KC_CONTAINER(waiter, struct build, waiter)->slot.user->uid);
}

/* Each letter is a build of the user of that name; a dot puts the next in the background. */
static void enqueue(uint64_t jobs, const char *letters)
{
    kc_scheduler_set_jobs(&scheduler, jobs);
    for (; *letters; letters++) {
        bool background = *letters == '.';
        letters += background;
        struct build *build = &builds[build_count++];
        build->waiter.wake = note_start;
        kc_scheduler_enqueue(&scheduler, &build->slot, kc_users_get(&users, (uid_t)*letters),
                             background, &build->waiter);
    }
}

static void finish_all(void)
{
    while (scheduler.running > 0)
        for (size_t i = 0; i < build_count; i++)
            if (builds[i].slot.state == KC_SLOT_RUNNING)
                kc_scheduler_leave(&scheduler, &builds[i].slot);
}

static int begin(void **state)
{
    (void)state;
    kc_scheduler_init(&scheduler);
    build_count = 0;
    return 0;
}

static int end(void **state)
{
    (void)state;
    for (size_t i = 0; i < build_count; i++)
        kc_scheduler_leave(&scheduler, &builds[i].slot);
    kc_users_deinit(&users);
    kc_buffer_deinit(&started);
    return scheduler.running > 0 || scheduler.queued > 0;
}

#define FRESH(test) cmocka_unit_test_setup_teardown(test, begin, end)

KC_TEST(users_take_turns_whatever_they_queued)
{
    enqueue(1, "aaaaabbc");
    finish_all();
    assert_string_equal(started.data, "abcabaaa");
}

KC_TEST(the_next_free_slot_goes_to_whoever_has_fewest)
{
    enqueue(3, "aaaaaabb");
    kc_scheduler_leave(&scheduler, &builds[0].slot);
    kc_scheduler_leave(&scheduler, &builds[1].slot);
    assert_string_equal(started.data, "aaabb");
}

KC_TEST(background_builds_go_last)
{
    enqueue(1, "a.b.bac");
    finish_all();
    assert_string_equal(started.data, "acabb");
}

KC_TEST(a_stalled_build_frees_its_core_for_others_only)
{
    enqueue(1, "aa");
    kc_scheduler_stall(&scheduler, &builds[0].slot);
    assert_string_equal(started.data, "a");
    enqueue(1, "b");
    assert_string_equal(started.data, "ab");
}

KC_TEST(more_jobs_start_more_at_once)
{
    enqueue(1, "aaaa");
    kc_scheduler_leave(&scheduler, &builds[1].slot);
    kc_scheduler_set_jobs(&scheduler, 9);
    assert_string_equal(started.data, "aaa");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FRESH(users_take_turns_whatever_they_queued),
        FRESH(the_next_free_slot_goes_to_whoever_has_fewest),
        FRESH(background_builds_go_last),
        FRESH(a_stalled_build_frees_its_core_for_others_only),
        FRESH(more_jobs_start_more_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
