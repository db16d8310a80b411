/*
 * Frames over a socket on the loop, to a client or a worker. A channel reads a bounded amount each
 * turn, so no peer holds up another, and its handlers run only from the loop, never from a send.
 */
#pragma once

#include <uv.h>

#include "common/wire/wire.h"
#include "daemon/base/blob.h"
#include "daemon/users/user.h"

struct kc_channel;

struct kc_channel_handlers {
    /* The body is borrowed. An error goes on to `broken`. */
    int (*message)(void *context, enum kc_message_type type, struct kc_blob *body);

    /* Nothing more is read; kc_error_message() says why. The handler must close the channel. */
    void (*broken)(void *context, int rc);
};

/* Takes `fd` over, even on failure. Frames in transit are charged to `user`, who may be NULL. */
int kc_channel_new(struct kc_channel **out, uv_loop_t *loop, int fd, struct kc_user *user,
                   const struct kc_channel_handlers *handlers, void *context);

/* Drops what is unsent. No handler runs afterwards. Takes NULL. */
void kc_channel_close(struct kc_channel *channel);

/* Has the peer see the socket close only when this process exits. */
void kc_channel_keep_open(const struct kc_channel *channel);

/* Reads no more, and breaks once all is sent. */
void kc_channel_finish(struct kc_channel *channel);

/* Refuses frames with larger bodies. */
void kc_channel_limit(struct kc_channel *channel, size_t max_body_bytes);

/*
 * Sends a frame whose body is `head`, which may be NULL, and then `tail`, which is not copied and
 * may be NULL too. If that cannot be done, the channel breaks.
 */
void kc_channel_send(struct kc_channel *channel, enum kc_message_type type,
                     const struct kc_buffer *head, struct kc_blob *tail);

/* Sends a short frame with a descriptor and, unless it is -1, a second, at once or not at all. */
int kc_channel_send_fds(struct kc_channel *channel, enum kc_message_type type,
                        const struct kc_buffer *body, int fd, int second_fd);

bool kc_channel_is_sending(const struct kc_channel *channel);

/* Whether a frame is on its way, in either direction. */
bool kc_channel_is_busy(const struct kc_channel *channel);

/* By the loop's clock: when bytes last moved, or the latest frame was handed in. */
uint64_t kc_channel_active_ms(const struct kc_channel *channel);
