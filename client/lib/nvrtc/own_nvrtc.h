/* The NVRTC that the caller names or has in its environment. */
#pragma once

#include "common/cuda/nvrtc_install.h"
#include "common/fs/stamp.h"

/* Zeroed is none, which leaves the choice to the daemon. */
struct kc_own_nvrtc {
    struct kc_nvrtc_install install;
    struct kc_stamp library, builtins;
    enum {
        KC_NVRTC_CURRENT,
        KC_NVRTC_UNCONFIRMED, /* from an earlier search */
        KC_NVRTC_OUTDATED,
    } state;
};

/* `named` may be empty. */
int kc_own_nvrtc_find(struct kc_own_nvrtc *out, const char *named);

/*
 * Replaces it by the newest older one in the usual places that suits the driver, as a daemon would
 * choose. Any is older than none. KC_ENOENT, and no change, if there is no such one.
 */
int kc_own_nvrtc_find_usual(struct kc_own_nvrtc *nvrtc, bool makes_cubin, unsigned driver);

/*
 * KC_ECANCELED if its files have changed since the search, which the next find then repeats. The
 * answer to a lookup that named it must then go unread, though the daemon may count it as a hit.
 */
int kc_own_nvrtc_confirm(struct kc_own_nvrtc *nvrtc);

/* Appends the fields by which a LOOKUP or PUBLISH names it. */
void kc_own_nvrtc_put(const struct kc_own_nvrtc *nvrtc, struct kc_buffer *fields);
