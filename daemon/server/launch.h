/* How the daemon was started, and the places that it claims: its store's folder and its socket. */
#pragma once

#include <stdatomic.h>

#include "common/base/buffer.h"
#include "daemon/base/config.h"

#define KC_SYSTEM_FOLDER "/var/cache/kerncache"

struct kc_launch {
    struct kc_buffer config_path; /* empty for the default, which may be missing */
    struct kc_buffer folder;
    struct kc_buffer socket;
    struct kc_buffer assignments; /* TEXT fields */
    bool is_private;
    bool detached;
    bool only_checking;

    /* kc_launch_complete() sets these. */
    bool shared;     /* it serves every user */
    bool takes_over; /* the user's default folder, from any daemon that a client started there */
    struct kc_buffer home_folder; /* see home_store.h */

    int folder_lock_fd;      /* the store's thread's, once the daemon serves */
    atomic_bool lost_folder; /* it was deleted, and cannot be made again */
    int socket_lock_fd;
    int socket_file_fd;   /* the socket's name, to see it removed */
    int socket_folder_fd; /* to give its rights to one that is made in its place */
    int listen_fd;
    bool activated; /* the socket is systemd's */
};

void kc_launch_init(struct kc_launch *launch);
void kc_launch_deinit(struct kc_launch *launch);

/* Fills in the places that were not named. */
int kc_launch_complete(struct kc_launch *launch);

int kc_launch_read_config(const struct kc_launch *launch, struct kc_config *out);

/* Refuses a folder or a socket that claiming and listening would, unless for being in use. */
int kc_launch_check(const struct kc_launch *launch, struct kc_config *config);

/*
 * Locks the folder and the socket. A detached daemon waits for one that is ending, replaces one of
 * a lower feature level, and gets KC_ECANCELED if another serves there.
 */
int kc_launch_claim(struct kc_launch *launch, struct kc_config *config);

int kc_launch_listen(struct kc_launch *launch);
void kc_launch_stop_listening(struct kc_launch *launch);

/* Makes the store's folder again if it was deleted. False, with a message, unless it is locked. */
bool kc_launch_restore_folder(void *launch);

/* Whether the socket's file was deleted, and making it again, under the same `listen_fd`. */
bool kc_launch_has_lost_socket(const struct kc_launch *launch);
int kc_launch_restore_socket(struct kc_launch *launch);

/* Appends the socket, or a folder on the way to it, that is closed to other users, if any is. */
void kc_launch_find_barrier(const struct kc_launch *launch, struct kc_buffer *out);

/* Whether a detached daemon's socket was removed, so that it should make way for a new daemon. */
bool kc_launch_is_orphaned(const struct kc_launch *launch);

/* A detached daemon lets go of its standard error, and logs to a file in its folder. */
void kc_launch_announce(const struct kc_launch *launch);
void kc_launch_restore_log(const struct kc_launch *launch); /* if that file was deleted */
