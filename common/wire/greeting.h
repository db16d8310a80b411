/* The first exchange with a private daemon, which tells whether another should replace it. */
#pragma once

#include "common/wire/link.h"

/* It is a PS with a LEVEL, since a daemon that knows no levels answers that too, with none. */
int kc_greeting_send(struct kc_link *link);

/*
 * Whether the daemon that gave this answer is worse than one that we would start: of a lower
 * feature level, or of ours and more limited. It must be one that a client of this user started.
 * Any other has an owner, such as systemd, who would start it again.
 */
bool kc_greeting_is_replaceable(const struct kc_link *link, const struct kc_message *answer);

/* Whether the peer is a daemon that one of this user's clients started. */
bool kc_peer_was_started_by_client(int socket_fd);
