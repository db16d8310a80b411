/* Frames over a blocking socket: the client's and the worker's end of a conversation. */
#pragma once

#include "common/wire/wire.h"

struct kc_message {
    enum kc_message_type type;
    struct kc_span body;
};

struct kc_link {
    int fd;
    struct kc_buffer input;
    size_t consumed; /* of the input, by the message that was returned last */
    uint64_t traffic_bytes;
    unsigned spins_to_skip;

    /* Called when a socket timeout or a signal interrupts a wait. An error ends the wait. */
    int (*idle)(void *context);
    void *context;
};

/* Closes the socket. */
void kc_link_deinit(struct kc_link *link);

/* Makes waits call `idle` at least this often. */
void kc_link_set_tick(struct kc_link *link, unsigned interval_ms);

/* Sends one frame whose body is `head` and then `tail`. KC_EUNREACHABLE if the peer is gone. */
int kc_link_send(struct kc_link *link, enum kc_message_type type, struct kc_span head,
                 struct kc_span tail);

/* Sends a buffer, unless something was lost from it. */
int kc_link_send_fields(struct kc_link *link, enum kc_message_type type,
                        const struct kc_buffer *fields);

/* The body is valid until the next call. */
int kc_link_receive(struct kc_link *link, struct kc_message *out);

/*
 * Polls for an answer for up to 60 microseconds, before kc_link_receive() goes to sleep: waking a
 * process up takes longer than the daemon takes for a hit.
 */
void kc_link_spin(struct kc_link *link);

/* Frees the memory that a large message took. Its body is no longer valid. */
void kc_link_shrink(struct kc_link *link);

/*
 * Moves a large `piece` of the last message to `out` without allocating, after which its body is
 * not valid. False, with nothing changed, if the piece is small or lies elsewhere.
 */
bool kc_link_hand_over(struct kc_link *link, struct kc_buffer *out, struct kc_span piece);
