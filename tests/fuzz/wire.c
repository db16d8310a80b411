/* The two frame decoders, which must agree, and all that reads fields out of a frame. */
#include <sys/socket.h>

#include "common/cuda/nvrtc_archs.h"
#include "common/fs/stamp.h"
#include "common/wire/link.h"
#include "daemon/users/channel.h"
#include "kerncache.h"
#include "tests/fuzz/fuzz.h"

enum {
    LONGEST_INPUT = 64 << 10 /* fits a socket's buffer */
};

static void read_fields(struct kc_span body)
{
    KC_BUFFER(again);
    struct kc_span rest = body;
    for (struct kc_field field; kc_field_next(&rest, &field);) {
        kc_put(&again, field.tag, field.value);
        assert(kc_value_is_text(field.value) == !memchr(field.value.data, 0, field.value.size));

        struct kc_stamp stamp;
        const char *path;
        if (kc_stamp_get(&stamp, &path, field.value) == 0)
            assert(stamp.state <= KC_FILE_SPECIAL && strlen(path) < field.value.size);
    }
    assert(kc_span_equal(kc_buffer_span(&again), KC_SPAN(body.data, body.size - rest.size)));
    assert((kc_fields_check(body) == 0) == (rest.size == 0));
    assert(kc_get_error(body) < 0);
    assert(kc_get_paired(body, KC_TAG_PART_NAME, "a").size <= body.size);
    assert(kc_nvrtc_check_arch(body, 90) < 0 || kc_fields_count(body, KC_TAG_ARCH) > 0);
}

static int socket_holding(struct kc_span bytes)
{
    int fds[2];
    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0);
    assert(write(fds[1], bytes.data, bytes.size) == (ssize_t)bytes.size);
    close(fds[1]);
    return fds[0];
}

/* A link allocates what a frame announces, which takes long under ASan. */
static bool announces_much(struct kc_span bytes)
{
    for (struct kc_frame_header header; bytes.size >= sizeof(header);) {
        memcpy(&header, bytes.data, sizeof(header));
        if (header.size > LONGEST_INPUT)
            return kc_frame_check(&header) == 0;
        bytes = kc_span_skip(bytes, KC_MIN(bytes.size, sizeof(header) + header.size));
    }
    return false;
}

static void decode_by_link(struct kc_buffer *frames, struct kc_span bytes)
{
    KC_CLEANUP(kc_link_deinit) struct kc_link link = {.fd = socket_holding(bytes)};
    for (struct kc_message message; kc_link_receive(&link, &message) == 0;)
        kc_put(frames, (enum kc_tag)message.type, message.body);
}

struct listener {
    struct kc_channel *channel;
    struct kc_buffer *frames;
};

static int on_message(void *context, enum kc_message_type type, struct kc_blob *body)
{
    kc_put(((struct listener *)context)->frames, (enum kc_tag)type, kc_blob_span(body));
    read_fields(kc_blob_span(body));
    return 0;
}

static void on_broken(void *context, int rc)
{
    assert(rc < 0);
    kc_channel_close(((struct listener *)context)->channel);
}

static void decode_by_channel(struct kc_buffer *frames, struct kc_span bytes)
{
    static const struct kc_channel_handlers handlers = {on_message, on_broken};
    static const struct kc_config config = {.max_queued_per_user = LONGEST_INPUT};
    struct kc_user user = {.config = &config};
    struct listener listener = {.frames = frames};
    assert(kc_channel_new(&listener.channel, uv_default_loop(), socket_holding(bytes), &user,
                          &handlers, &listener) == 0);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    assert(user.queued_bytes == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct kc_span input = KC_SPAN(data, KC_MIN(size, (size_t)LONGEST_INPUT));
    KC_BUFFER(fields);
    kc_fuzz_fields(&fields, input);
    read_fields(kc_buffer_span(&fields));
    read_fields(input);

    KC_BUFFER(by_channel);
    KC_BUFFER(by_link);
    decode_by_channel(&by_channel, input);
    if (!announces_much(input)) {
        decode_by_link(&by_link, input);
        assert(kc_span_equal(kc_buffer_span(&by_link), kc_buffer_span(&by_channel)));
    }
    return 0;
}
