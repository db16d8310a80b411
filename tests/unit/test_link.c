#include <pthread.h>
#include <sys/socket.h>

#include "common/wire/link.h"
#include "tests/unit/helpers/unit.h"

#define LINK(name) KC_CLEANUP(kc_link_deinit) struct kc_link name = {0}

static void join(struct kc_link *one, struct kc_link *other)
{
    int fds[2];
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
    one->fd = fds[0];
    other->fd = fds[1];
}

static void *echo(void *link)
{
    for (struct kc_message message; kc_link_receive(link, &message) == 0;)
        kc_link_send(link, message.type, (struct kc_span){0}, message.body);
    return NULL;
}

KC_TEST(frames_of_any_size_survive_interrupted_calls)
{
    LINK(ours);
    LINK(theirs);
    join(&ours, &theirs);
    kc_link_set_tick(&ours, 1);
    pthread_t thread;
    assert_ok(pthread_create(&thread, NULL, echo, &theirs));
    for (size_t size = 0; size < 8 << 20; size = 5 * size + 1) {
        KC_BUFFER(noise);
        kc_append_noise(&noise, size, size);
        struct kc_span body = kc_buffer_span(&noise);
        assert_ok(kc_link_send(&ours, KC_MSG_CHUNK, KC_SPAN(body.data, size / 3),
                               kc_span_skip(body, size / 3)));
        struct kc_message message;
        assert_ok(kc_link_receive(&ours, &message));
        assert_int_equal(message.type, KC_MSG_CHUNK);
        assert_span_equal(message.body, body);
        kc_link_shrink(&ours);
    }
    assert_true(ours.input.capacity <= 1 << 20);
    shutdown(ours.fd, SHUT_WR);
    pthread_join(thread, NULL);
}

KC_TEST(a_peer_that_leaves_within_a_frame_is_unreachable)
{
    LINK(ours);
    LINK(theirs);
    join(&ours, &theirs);
    struct kc_frame_header header = kc_frame_header(KC_MSG_RESULT, 100);
    assert_int_equal(write(theirs.fd, &header, sizeof(header)), sizeof(header));
    kc_closep(&theirs.fd);
    assert_int_equal(kc_link_receive(&ours, &(struct kc_message){0}), KC_EUNREACHABLE);
    assert_int_equal(kc_link_send_fields(&ours, KC_MSG_STATS, &(struct kc_buffer){0}),
                     KC_EUNREACHABLE);
}

static int give_up_at_the_third(void *ticks)
{
    return ++*(int *)ticks == 3 ? KC_ETIMEOUT : 0;
}

KC_TEST(a_silent_peer_is_given_up)
{
    LINK(ours);
    LINK(theirs);
    join(&ours, &theirs);
    ours.idle = give_up_at_the_third;
    ours.context = &(int){0};
    kc_link_set_tick(&ours, 1);
    assert_int_equal(kc_link_receive(&ours, &(struct kc_message){0}), KC_ETIMEOUT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_of_any_size_survive_interrupted_calls),
        cmocka_unit_test(a_peer_that_leaves_within_a_frame_is_unreachable),
        cmocka_unit_test(a_silent_peer_is_given_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
