#include <sys/socket.h>

#include "daemon/users/channel.h"
#include "tests/unit/helpers/unit.h"

static const struct kc_config config = {.max_queued_per_user = 4 << 20};

static struct peer {
    struct kc_user user;
    struct kc_channel *channel;
    struct kc_buffer received; /* a field for each frame */
    int broken;
} ours, theirs;

static int on_message(void *context, enum kc_message_type type, struct kc_blob *body)
{
    assert_string_equal(kc_error_message(), "");
    kc_error_set("a log that no later handler may see");
    kc_put(&((struct peer *)context)->received, (enum kc_tag)type, kc_blob_span(body));
    return 0;
}

static void on_broken(void *context, int rc)
{
    struct peer *peer = context;
    peer->broken = rc;
    kc_channel_close(KC_TAKE(peer->channel));
}

static int join(void **state)
{
    (void)state;
    static const struct kc_channel_handlers handlers = {on_message, on_broken};
    int fds[2];
    ours = theirs = (struct peer){.user.config = &config};
    return socketpair(AF_UNIX, SOCK_STREAM, 0, fds) ||
           kc_channel_new(&ours.channel, uv_default_loop(), fds[0], &ours.user, &handlers, &ours) ||
           kc_channel_new(&theirs.channel, uv_default_loop(), fds[1], &theirs.user, &handlers,
                          &theirs);
}

static int expect_refunds(void **state)
{
    (void)state;
    kc_buffer_deinit(&ours.received);
    kc_buffer_deinit(&theirs.received);
    kc_map_deinit(&ours.user.shared_charges);
    return ours.user.queued_bytes > 0 || theirs.user.queued_bytes > 0;
}

#define JOINED(test) cmocka_unit_test_setup_teardown(test, join, expect_refunds)

static struct kc_blob *noise_blob(size_t size)
{
    KC_BUFFER(noise);
    kc_append_noise(&noise, size, size);
    return kc_blob_copy(kc_buffer_span(&noise));
}

KC_TEST(frames_arrive_whole_and_in_order_before_the_finish)
{
    KC_BUFFER(expected);
    KC_BUFFER(head);
    for (size_t size = 0; size < 2 << 20; size = 7 * size + 1) {
        KC_CLEANUP(kc_blob_unrefp) struct kc_blob *tail = noise_blob(size);
        kc_channel_send(ours.channel, KC_MSG_CHUNK, &head, tail);
        kc_channel_send(ours.channel, KC_MSG_WAIT, NULL, NULL);
        char *body = kc_put_room(&expected, (enum kc_tag)KC_MSG_CHUNK, head.size + size);
        memcpy(mempcpy(body, kc_buffer_text(&head), head.size), tail->data, size);
        kc_put_text(&expected, (enum kc_tag)KC_MSG_WAIT, "");
        kc_buffer_printf(&head, "%zu", size);
    }
    assert_true(kc_channel_is_sending(ours.channel));
    kc_channel_finish(ours.channel);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    assert_span_equal(kc_buffer_span(&theirs.received), kc_buffer_span(&expected));
}

KC_TEST(a_frame_past_the_limit_is_refused_by_its_header)
{
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *tail = noise_blob(1 << 20);
    kc_channel_limit(theirs.channel, tail->size - 1);
    kc_channel_send(ours.channel, KC_MSG_CHUNK, NULL, tail);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    assert_int_equal(theirs.broken, KC_ELIMIT);
    assert_int_equal(ours.broken, KC_EUNREACHABLE);
    assert_int_equal(theirs.received.size, 0);
}

KC_TEST(what_a_peer_does_not_read_is_bounded_by_the_quota)
{
    for (int i = 0; i < 8; i++) {
        KC_CLEANUP(kc_blob_unrefp) struct kc_blob *tail = noise_blob(1 << 20);
        kc_channel_send(ours.channel, KC_MSG_CHUNK, NULL, tail);
        assert_true(ours.user.queued_bytes <= config.max_queued_per_user);
    }
    assert_int_equal(ours.broken, 0); /* never from within a send */
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    assert_int_equal(ours.broken, KC_EUNREACHABLE);
}

KC_TEST(small_unsent_frames_are_charged_for_their_bookkeeping)
{
    while (!kc_channel_is_sending(ours.channel))
        kc_channel_send(ours.channel, KC_MSG_WAIT, NULL, NULL);
    assert_true(ours.user.queued_bytes >= 100);
    kc_channel_finish(ours.channel);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

/* The kernel then reports a reset, though the last frame can still be read. */
KC_TEST(last_words_arrive_from_a_peer_that_left_something_unread)
{
    kc_channel_send(ours.channel, KC_MSG_WAIT, NULL, NULL);
    kc_channel_send(theirs.channel, KC_MSG_ERROR, NULL, NULL);
    kc_channel_close(theirs.channel);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    assert_int_equal(kc_fields_count(kc_buffer_span(&ours.received), (enum kc_tag)KC_MSG_ERROR), 1);
    assert_int_equal(ours.broken, KC_EUNREACHABLE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        JOINED(frames_arrive_whole_and_in_order_before_the_finish),
        JOINED(a_frame_past_the_limit_is_refused_by_its_header),
        JOINED(what_a_peer_does_not_read_is_bounded_by_the_quota),
        JOINED(small_unsent_frames_are_charged_for_their_bookkeeping),
        JOINED(last_words_arrive_from_a_peer_that_left_something_unread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
