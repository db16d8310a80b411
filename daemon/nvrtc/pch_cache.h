/*
 * The precompiled headers in memory, within build.pch_memory. NVRTC would use one whatever
 * has become of its files, so each comes with its trace, to be matched before every use.
 */
#pragma once

#include "daemon/nvrtc/toolchain.h"
#include "daemon/users/user.h"

struct kc_pch {
    struct kc_list link;
    struct kc_digest key;
    uint64_t serial; /* never 0, and never used twice */
    uint64_t epoch;  /* it loads only in workers of the zygote whose worker made it */
    int fd;          /* a read-only memfd, or -1 to remember that these files do not precompile */
    struct kc_blob *description;
    struct kc_buffer trace;
    uint64_t bytes;
    uint64_t used_ms;
};

struct kc_pch_cache {
    uv_loop_t *loop;
    const struct kc_config *config;
    struct kc_list pchs; /* the least recently used first */
    size_t count;
    uint64_t bytes;

    struct kc_digest refused[256]; /* a ring of keys */
    size_t refused_count;
};

void kc_pch_cache_init(struct kc_pch_cache *cache, uv_loop_t *loop, const struct kc_config *config);
void kc_pch_cache_deinit(struct kc_pch_cache *cache);

/* One serves only the user who made it. */
struct kc_digest kc_pch_key(const struct kc_user *user, const struct kc_toolchain *toolchain,
                            uint64_t toolkit_folders, struct kc_span prelude_spec);

/* NULL if there is none. It may be gone after this turn of the loop. */
const struct kc_pch *kc_pch_cache_find(struct kc_pch_cache *cache, const struct kc_digest *key,
                                       const struct kc_toolchain *toolchain);

/*
 * Whether to make one. A user whose last few went unused, as when each variant has its own -D, gets
 * one only on asking for the same key twice.
 */
bool kc_pch_cache_admits(struct kc_pch_cache *cache, const struct kc_user *user,
                         const struct kc_digest *key);

/* Takes `fd` over, and replaces any with the same key. */
void kc_pch_cache_put(struct kc_pch_cache *cache, const struct kc_digest *key,
                      const struct kc_toolchain *toolchain, int fd, struct kc_blob *description,
                      struct kc_span trace);

/* Closes a descriptor, or -1, off the loop: freeing the pages behind it takes long. */
void kc_pch_cache_close(struct kc_pch_cache *cache, int fd);

/* Drops those that are idle or past the limit. */
void kc_pch_cache_trim(struct kc_pch_cache *cache);
