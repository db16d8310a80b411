#include "common/wire/link.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "common/base/clock.h"
#include "common/base/error.h"

enum {
    READ_AHEAD_BYTES = 32 << 10,
    KEPT_BYTES = 1 << 20,
    SPIN_NS = 60000,
    SPINS_SKIPPED = 15, /* after a spin that timed out: the peer may need this core */
};

void kc_link_deinit(struct kc_link *link)
{
    kc_closep(&link->fd);
    kc_buffer_deinit(&link->input);
    link->consumed = 0;
}

void kc_link_set_tick(struct kc_link *link, unsigned interval_ms)
{
    struct timeval interval = {interval_ms / 1000, (long)(interval_ms % 1000) * 1000};
    setsockopt(link->fd, SOL_SOCKET, SO_RCVTIMEO, &interval, sizeof(interval));
    setsockopt(link->fd, SOL_SOCKET, SO_SNDTIMEO, &interval, sizeof(interval));
}

/* Checks what send or recv returned: 0 to go on, or an error. */
static int check_transfer(struct kc_link *link, ssize_t count)
{
    if (count > 0) {
        link->traffic_bytes += (size_t)count;
        return 0;
    }
    if (count < 0 && (errno == EINTR || errno == EAGAIN))
        return link->idle ? link->idle(link->context) : 0;
    return kc_fail(KC_EUNREACHABLE, "the connection was closed");
}

int kc_link_send(struct kc_link *link, enum kc_message_type type, struct kc_span head,
                 struct kc_span tail)
{
    if (head.size + tail.size > KC_MAX_MESSAGE_BYTES)
        return kc_fail(KC_ELIMIT, "a message of %zu bytes is past the limit of %zu MiB",
                       head.size + tail.size, KC_MAX_MESSAGE_BYTES >> 20);

    struct kc_frame_header header = kc_frame_header(type, head.size + tail.size);
    struct iovec pieces[] = {
        {&header, sizeof(header)}, {(void *)head.data, head.size}, {(void *)tail.data, tail.size}};
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = KC_COUNT(pieces)};

    for (size_t left = sizeof(header) + header.size; left > 0;) {
        ssize_t count = sendmsg(link->fd, &message, MSG_NOSIGNAL);
        int rc = check_transfer(link, count);
        if (rc < 0)
            return rc;
        size_t sent = (size_t)KC_MAX(count, 0);
        left -= sent;
        for (size_t i = 0; sent > 0 && i < KC_COUNT(pieces); i++) {
            size_t step = KC_MIN(sent, pieces[i].iov_len);
            if (step > 0)
                pieces[i] =
                    (struct iovec){(char *)pieces[i].iov_base + step, pieces[i].iov_len - step};
            sent -= step;
        }
    }
    return 0;
}

int kc_link_send_fields(struct kc_link *link, enum kc_message_type type,
                        const struct kc_buffer *fields)
{
    int rc = kc_buffer_check(fields);
    return rc < 0 ? rc : kc_link_send(link, type, kc_buffer_span(fields), (struct kc_span){0});
}

static int fill(struct kc_link *link, size_t wanted)
{
    while (link->input.size < wanted) {
        size_t before = link->input.size;
        size_t room_size = KC_MAX(wanted - before, (size_t)READ_AHEAD_BYTES);
        void *room = kc_buffer_extend(&link->input, room_size);
        if (!room)
            return kc_fail_memory();
        ssize_t count = recv(link->fd, room, room_size, 0);
        kc_buffer_truncate(&link->input, before + (size_t)KC_MAX(count, 0));
        int rc = check_transfer(link, count);
        if (rc < 0)
            return rc;
    }
    return 0;
}

int kc_link_receive(struct kc_link *link, struct kc_message *out)
{
    if (link->consumed > 0) {
        size_t ahead = link->input.size - link->consumed;
        memmove(link->input.data, link->input.data + link->consumed, ahead);
        kc_buffer_truncate(&link->input, ahead);
        link->consumed = 0;
    }

    struct kc_frame_header header;
    int rc = fill(link, sizeof(header));
    if (rc < 0)
        return rc;
    memcpy(&header, kc_buffer_text(&link->input), sizeof(header));
    rc = kc_frame_check(&header);
    if (rc == 0)
        rc = fill(link, sizeof(header) + header.size);
    if (rc < 0)
        return rc;

    link->consumed = sizeof(header) + header.size;
    *out =
        (struct kc_message){header.type, KC_SPAN(link->input.data + sizeof(header), header.size)};
    return 0;
}

void kc_link_spin(struct kc_link *link)
{
    if (link->input.size > link->consumed)
        return;
    if (link->spins_to_skip > 0) {
        link->spins_to_skip--;
        return;
    }
    uint64_t until_ns = kc_clock_ns(CLOCK_MONOTONIC) + SPIN_NS;
    while (poll(&(struct pollfd){link->fd, POLLIN, 0}, 1, 0) == 0) {
        if (kc_clock_ns(CLOCK_MONOTONIC) > until_ns) {
            link->spins_to_skip = SPINS_SKIPPED;
            return;
        }
    }
}

void kc_link_shrink(struct kc_link *link)
{
    if (link->input.capacity > KEPT_BYTES && link->consumed == link->input.size) {
        kc_buffer_deinit(&link->input);
        link->consumed = 0;
    }
}

bool kc_link_hand_over(struct kc_link *link, struct kc_buffer *out, struct kc_span piece)
{
    uintptr_t offset = (uintptr_t)piece.data - (uintptr_t)link->input.data;
    if (piece.size <= KEPT_BYTES || offset >= link->consumed || link->consumed != link->input.size)
        return false;
    memmove(link->input.data, piece.data, piece.size);
    kc_buffer_truncate(&link->input, piece.size);
    *out = kc_buffer_move(&link->input);
    link->consumed = 0;
    return true;
}
