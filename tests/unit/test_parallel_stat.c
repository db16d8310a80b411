#include <sched.h>

#include "client/lib/files/parallel_stat.h"
#include "common/wire/wire.h"
#include "tests/unit/helpers/unit.h"

#define MOST_PATHS 2100

static int go_on(void *context)
{
    (void)context;
    return 0;
}

/* The context counts down the calls that still go on. */
static int give_up(void *context)
{
    return (*(int *)context)-- > 0 ? 0 : kc_fail(KC_ECANCELED, "enough");
}

static void need_two_cores(void)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof(cpus), &cpus) < 0 || CPU_COUNT(&cpus) < 2)
        skip();
}

/* Only of what is at rest: a new file's stamp would settle between two looks. */
static struct kc_buffer list_paths(size_t count)
{
    static const char *const kinds[] = {"/dev/null", "/dev/absent", "/absent/folder/file", "/dev",
                                        "/bin/sh"};
    struct kc_buffer paths = {0};
    uint64_t seed = count;
    for (size_t i = 0; i < count; i++)
        kc_put_text(&paths, KC_TAG_PATH, kinds[kc_random(&seed) % KC_COUNT(kinds)]);
    return paths;
}

static void check_answer(size_t count, bool summing)
{
    KC_CLEANUP(kc_buffer_deinit) struct kc_buffer paths = list_paths(count);
    KC_CLEANUP(kc_stat_reply_deinit) struct kc_stat_reply alone = {.summing = summing};
    KC_FIELDS_EACH (path, kc_buffer_span(&paths), KC_TAG_PATH) {
        struct kc_stamp stamp;
        assert_ok(kc_stamp_path(&stamp, path.data));
        kc_stat_reply_add(&alone, &stamp, path.data);
    }
    KC_CLEANUP(kc_stat_reply_deinit) struct kc_stat_reply shared = {.summing = summing};
    assert_ok(
        kc_parallel_stat(&shared, &(struct kc_folders){0}, kc_buffer_span(&paths), go_on, NULL));
    assert_int_equal(shared.index, count);
    assert_span_equal(kc_buffer_span(kc_stat_reply_finish(&shared)),
                      kc_buffer_span(kc_stat_reply_finish(&alone)));
}

KC_TEST(the_answer_is_that_of_one_thread)
{
    need_two_cores();
    static const size_t counts[] = {511, 512, 513, MOST_PATHS};
    for (size_t i = 0; i < KC_COUNT(counts); i++) {
        check_answer(counts[i], false);
        check_answer(counts[i], true);
    }
}

KC_TEST(a_short_list_is_left_to_the_caller)
{
    KC_CLEANUP(kc_buffer_deinit) struct kc_buffer paths = list_paths(100);
    KC_CLEANUP(kc_stat_reply_deinit) struct kc_stat_reply reply = {0};
    assert_ok(kc_parallel_stat(&reply, &(struct kc_folders){0}, kc_buffer_span(&paths), give_up,
                               &(int){0}));
    assert_int_equal(reply.index, 0);
}

KC_TEST(a_caller_who_gives_up_gets_no_part_of_an_answer)
{
    need_two_cores();
    KC_CLEANUP(kc_buffer_deinit) struct kc_buffer paths = list_paths(MOST_PATHS);
    for (int calls = 0; calls < 64; calls += 9) {
        KC_CLEANUP(kc_stat_reply_deinit) struct kc_stat_reply reply = {0};
        assert_fails(kc_parallel_stat(&reply, &(struct kc_folders){0}, kc_buffer_span(&paths),
                                      give_up, &(int){calls}),
                     KC_ECANCELED, "enough");
        assert_int_equal(reply.index, 0);
        assert_int_equal(reply.files.size, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_answer_is_that_of_one_thread),
        cmocka_unit_test(a_short_list_is_left_to_the_caller),
        cmocka_unit_test(a_caller_who_gives_up_gets_no_part_of_an_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
