#include "daemon/users/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "common/base/descriptors.h"
#include "common/base/units.h"
#include "daemon/base/errors.h"

enum {
    READ_BYTES = 256 << 10,
    BOOKKEEPING_BYTES = 256, /* what it takes to queue and charge a piece of any size */
};

/* What a socket did not take at once. */
struct unsent {
    struct kc_list link;
    struct kc_blob *blob;
    size_t offset;
};

struct kc_channel {
    uv_poll_t poll;
    int fd;
    struct kc_user *user;
    const struct kc_channel_handlers *handlers;
    void *context;
    size_t max_body_bytes;
    uint64_t active_ms;
    bool finishing;
    bool closed;

    struct kc_frame_header header;
    size_t received; /* of the header, and then of the body */
    struct kc_blob *body;
    struct kc_charge body_charge;

    struct kc_list unsent;
};

static void poll_cb(uv_poll_t *poll, int status, int events);

static void watch(struct kc_channel *channel)
{
    bool writing = channel->finishing || kc_channel_is_sending(channel);
    uv_poll_start(&channel->poll,
                  (channel->finishing ? 0 : UV_READABLE) | (writing ? UV_WRITABLE : 0), poll_cb);
}

static void drop_unsent(struct kc_channel *channel, struct unsent *unsent)
{
    if (channel->user)
        kc_user_refund_shared(channel->user, unsent->blob);
    kc_list_remove(&unsent->link);
    kc_blob_unref(unsent->blob);
    free(unsent);
}

static void drop_all_unsent(struct kc_channel *channel)
{
    KC_LIST_EACH (unsent, &channel->unsent, struct unsent, link)
        drop_unsent(channel, unsent);
}

/* The loop then finds the socket closed, after what the peer had already sent. */
static void break_soon(struct kc_channel *channel)
{
    drop_all_unsent(channel);
    shutdown(channel->fd, SHUT_RDWR);
    watch(channel);
}

static void send_unsent(struct kc_channel *channel)
{
    struct unsent *unsent = KC_LIST_FIRST(&channel->unsent, struct unsent, link);
    struct kc_span rest = kc_span_skip(kc_blob_span(unsent->blob), unsent->offset);
    ssize_t count = send(channel->fd, rest.data, rest.size, MSG_NOSIGNAL);
    if (count < 0) {
        if (errno != EAGAIN && errno != EINTR)
            break_soon(channel);
        return;
    }
    channel->active_ms = uv_now(channel->poll.loop);
    unsent->offset += (size_t)count;
    if ((size_t)count == rest.size) {
        drop_unsent(channel, unsent);
        watch(channel);
    }
}

static int begin_body(struct kc_channel *channel)
{
    size_t size = channel->header.size;
    int rc = kc_frame_check(&channel->header);
    if (rc == 0 && size > channel->max_body_bytes)
        rc = kc_fail(KC_ELIMIT, "%s is past the limit of %s", kc_format_bytes(size).text,
                     kc_format_bytes(channel->max_body_bytes).text);
    if (rc == 0)
        rc = kc_user_charge(channel->user, &channel->body_charge, size);
    if (rc < 0)
        return rc;
    channel->received = 0;
    channel->body = kc_blob_new(size);
    return channel->body ? 0 : kc_fail_memory();
}

static int deliver_body(struct kc_channel *channel)
{
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *body = KC_TAKE(channel->body);
    channel->received = 0;
    kc_charge_deinit(&channel->body_charge);
    kc_error_forget();
    return channel->handlers->message(channel->context, channel->header.type, body);
}

static int consume(struct kc_channel *channel, struct kc_span bytes)
{
    int rc = 0;
    while (rc == 0 && bytes.size > 0 && !channel->closed && !channel->finishing) {
        char *target = channel->body ? channel->body->data : (char *)&channel->header;
        size_t size = channel->body ? channel->body->size : sizeof(channel->header);
        size_t step = KC_MIN(bytes.size, size - channel->received);
        memcpy(target + channel->received, bytes.data, step);
        channel->received += step;
        bytes = kc_span_skip(bytes, step);

        if (!channel->body && channel->received == size)
            rc = begin_body(channel);
        if (channel->body && channel->received == channel->body->size)
            rc = deliver_body(channel);
    }
    return rc;
}

static int receive(struct kc_channel *channel)
{
    /* Shared, so that an idle connection costs no buffer. */
    static char bytes[READ_BYTES];
    ssize_t count = recv(channel->fd, bytes, sizeof(bytes), 0);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    if (count <= 0)
        return kc_fail(KC_EUNREACHABLE, "the connection was closed");
    channel->active_ms = uv_now(channel->poll.loop);
    return consume(channel, KC_SPAN(bytes, (size_t)count));
}

/* A peer that leaves something unread resets the connection, but what it sent can still be read. */
static int receive_rest(struct kc_channel *channel)
{
    shutdown(channel->fd, SHUT_RD);
    int rc = 0;
    while (rc == 0 && !channel->closed)
        rc = receive(channel);
    return rc;
}

static void poll_cb(uv_poll_t *poll, int status, int events)
{
    struct kc_channel *channel = KC_CONTAINER(poll, struct kc_channel, poll);
    if (events & UV_WRITABLE && kc_channel_is_sending(channel))
        send_unsent(channel);

    int rc = 0;
    if (status < 0)
        rc = receive_rest(channel);
    else if (channel->finishing && !kc_channel_is_sending(channel))
        rc = kc_fail(KC_EUNREACHABLE, "the connection was closed");
    else if (events & UV_READABLE && !channel->finishing)
        rc = receive(channel);
    if (rc < 0 && !channel->closed)
        channel->handlers->broken(channel->context, rc);
}

int kc_channel_new(struct kc_channel **out, uv_loop_t *loop, int fd, struct kc_user *user,
                   const struct kc_channel_handlers *handlers, void *context)
{
    struct kc_channel *channel = malloc(sizeof(*channel));
    if (channel)
        *channel = (struct kc_channel){.fd = fd,
                                       .user = user,
                                       .handlers = handlers,
                                       .context = context,
                                       .max_body_bytes = KC_MAX_MESSAGE_BYTES,
                                       .active_ms = uv_now(loop)};
    if (!channel || uv_poll_init(loop, &channel->poll, fd) < 0) {
        free(channel);
        close(fd);
        return kc_fail_memory();
    }
    kc_list_init(&channel->unsent);
    watch(channel);
    *out = channel;
    return 0;
}

static void close_cb(uv_handle_t *handle)
{
    free(KC_CONTAINER(handle, struct kc_channel, poll));
}

void kc_channel_close(struct kc_channel *channel)
{
    if (!channel)
        return;
    channel->closed = true;
    drop_all_unsent(channel);
    kc_blob_unref(KC_TAKE(channel->body));
    kc_charge_deinit(&channel->body_charge);
    uv_close((uv_handle_t *)&channel->poll, close_cb);
    close(channel->fd);
}

void kc_channel_keep_open(const struct kc_channel *channel)
{
    fcntl(channel->fd, F_DUPFD_CLOEXEC, 0);
}

void kc_channel_finish(struct kc_channel *channel)
{
    channel->finishing = true;
    watch(channel);
}

void kc_channel_limit(struct kc_channel *channel, size_t max_body_bytes)
{
    channel->max_body_bytes = max_body_bytes;
}

static int queue(struct kc_channel *channel, struct kc_blob *blob, size_t offset)
{
    KC_CLEANUP(kc_freep) struct unsent *unsent = blob ? malloc(sizeof(*unsent)) : NULL;
    if (!unsent)
        return kc_fail_memory();
    size_t bytes = blob->size + BOOKKEEPING_BYTES;
    int rc = channel->user ? kc_user_charge_shared(channel->user, blob, bytes) : 0;
    if (rc < 0)
        return rc;
    *unsent = (struct unsent){.blob = kc_blob_ref(blob), .offset = offset};
    kc_list_append(&channel->unsent, &KC_TAKE(unsent)->link);
    return 0;
}

void kc_channel_send(struct kc_channel *channel, enum kc_message_type type,
                     const struct kc_buffer *head, struct kc_blob *tail)
{
    if (head && head->failed) {
        break_soon(channel);
        return;
    }
    struct kc_span fields = head ? kc_buffer_span(head) : KC_SPAN("", 0);
    struct kc_span rest = kc_blob_span(tail);
    struct kc_frame_header header = kc_frame_header(type, fields.size + rest.size);
    struct iovec pieces[] = {{&header, sizeof(header)},
                             {(void *)fields.data, fields.size},
                             {(void *)rest.data, rest.size}};
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = KC_COUNT(pieces)};

    channel->active_ms = uv_now(channel->poll.loop);
    ssize_t count =
        kc_channel_is_sending(channel) ? 0 : sendmsg(channel->fd, &message, MSG_NOSIGNAL);
    size_t sent = (size_t)KC_MAX(count, 0);
    if (sent == sizeof(header) + header.size)
        return;

    int rc = 0;
    for (size_t i = 0; rc == 0 && i < KC_COUNT(pieces); i++) {
        struct kc_span piece = KC_SPAN(pieces[i].iov_base, pieces[i].iov_len);
        if (sent < piece.size) {
            KC_CLEANUP(kc_blob_unrefp)
            struct kc_blob *blob =
                piece.data == rest.data ? kc_blob_ref(tail) : kc_blob_copy(piece);
            rc = queue(channel, blob, sent);
        }
        sent -= KC_MIN(sent, piece.size);
    }
    if (rc < 0)
        break_soon(channel);
    else
        watch(channel);
}

int kc_channel_send_fds(struct kc_channel *channel, enum kc_message_type type,
                        const struct kc_buffer *body, int fd, int second_fd)
{
    if (body->failed)
        return kc_fail_memory();
    struct kc_frame_header header = kc_frame_header(type, body->size);
    struct iovec pieces[] = {{&header, sizeof(header)}, {body->data, body->size}};
    if (!kc_send_fds(channel->fd, pieces, KC_COUNT(pieces), fd, second_fd))
        return kc_fail(KC_EUNREACHABLE, "cannot pass a socket on: %m");
    return 0;
}

bool kc_channel_is_sending(const struct kc_channel *channel)
{
    return !kc_list_empty(&channel->unsent);
}

bool kc_channel_is_busy(const struct kc_channel *channel)
{
    return kc_channel_is_sending(channel) || channel->body || channel->received > 0;
}

uint64_t kc_channel_active_ms(const struct kc_channel *channel)
{
    return channel->active_ms;
}
