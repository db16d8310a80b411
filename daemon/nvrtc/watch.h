/*
 * Learning from the kernel that none of the toolchains' files has changed, in one system call.
 *
 * What was found at a path after kc_watch_path() holds for as long as the generation stays what it
 * was before that call. The kernel queues an event before the change returns to whoever made it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct kc_watch {
    int events_fd;
    int mounts_fd;
    uint64_t generation; /* never 0 */
};

/* Without inotify, no path can be watched. */
void kc_watch_init(struct kc_watch *watch);
void kc_watch_deinit(struct kc_watch *watch);

/* Takes in what has happened, and gives the generation. For the loop. */
uint64_t kc_watch_sync(struct kc_watch *watch);

/*
 * Watches every folder and link on the way to an absolute path, and what is or is not there. False
 * if a change could go unseen, as on a network file system. Not for the loop.
 */
bool kc_watch_path(const struct kc_watch *watch, const char *path);
