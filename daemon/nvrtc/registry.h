/* The daemon's toolchains: finding them, noticing when they change, and choosing one. */
#pragma once

#include "common/cuda/spec.h"
#include "daemon/base/work.h"
#include "daemon/nvrtc/toolchain.h"
#include "daemon/nvrtc/watch.h"

struct kc_registry {
    uv_loop_t *loop;
    const struct kc_config *config;
    struct kc_memo *memo;
    int program_fd;
    struct kc_watch watch;
    struct kc_list toolchains;     /* the newest first */
    struct kc_buffer adopted;      /* PATH fields: libraries that a private daemon's user named */
    struct kc_buffer empty_places; /* PATH fields: those of toolchains.paths that hold none */

    uint64_t scanned_ms;         /* 0 before the first scan */
    uint64_t scanned_generation; /* of the watch; 0 if it does not cover all that was found */
    struct kc_work *scan;
    struct kc_list scanning; /* waiters for the scan that is under way */
    struct kc_list queued;   /* and for the next */
    bool scan_again;
};

int kc_registry_init(struct kc_registry *registry, uv_loop_t *loop, const struct kc_config *config,
                     struct kc_memo *memo);

/* The loop must run out between these two. */
void kc_registry_stop(struct kc_registry *registry);
void kc_registry_deinit(struct kc_registry *registry);

/* Wakes the waiter, if any, after a scan of the disk that began after this call. */
int kc_registry_scan(struct kc_registry *registry, struct kc_waiter *waiter);

/* Warns of each place in toolchains.paths that holds no NVRTC, without a registry. */
void kc_registry_check_paths(struct kc_config *config);

/* Whether the toolchains are sure to be unchanged, and new ones were looked for a moment ago. */
bool kc_registry_is_fresh(struct kc_registry *registry);

/* Adds a library to later scans; false if it is there already. For a private daemon. */
bool kc_registry_adopt(struct kc_registry *registry, const char *library);

/* The toolchain whose own files have these settled stamps, on any mount, borrowed, or NULL. */
struct kc_toolchain *kc_registry_recognize(struct kc_registry *registry,
                                           const struct kc_stamp stamps[KC_TOOLCHAIN_FILES]);

/* The toolchain with this fingerprint, borrowed, or NULL. */
struct kc_toolchain *kc_registry_find(struct kc_registry *registry,
                                      const struct kc_digest *fingerprint);

/*
 * The newest that supports the spec's architecture and whose output a driver of this version loads
 * (0 for any), borrowed. If it is UNTRIED, wait for it and choose again.
 */
int kc_registry_choose(struct kc_registry *registry, const struct kc_spec *spec, uint64_t driver,
                       struct kc_toolchain **out);

void kc_registry_tick(struct kc_registry *registry);
