/* A setting that lists users: by name, by uid, or as @GROUP for the members of a group. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct kc_uids {
    uid_t uids[4096];
    size_t count;
    char names[8192];   /* as written */
    char left_out[256]; /* the names that are unknown or do not fit, each after a space */
};

/* Looks the names up, which may wait for a directory server. One thread at a time may. */
int kc_uids_resolve(struct kc_uids *uids);

bool kc_uids_contain(const struct kc_uids *uids, uid_t uid);
