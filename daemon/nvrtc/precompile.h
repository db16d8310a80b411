/*
 * Making a precompiled header, for a compile that needed one and in an idle slot. Its
 * worker gets only the prelude and the same files as that compile, never the rest of the source:
 * the header goes into entries of other sources, which must not depend on this one.
 */
#pragma once

#include "daemon/cache/trace.h"
#include "daemon/nvrtc/pch_cache.h"
#include "daemon/users/scheduler.h"

/* Makes one header at a time, and keeps those that it has made. */
struct kc_precompiler {
    const struct kc_config *config;
    struct kc_scheduler *scheduler;
    struct kc_pch_cache cache;
    struct kc_precompile *current; /* the one that is queued or running, or NULL */
};

/* Whether a worker's memory limit is large enough to set NVRTC's heap for these headers aside. */
static inline bool kc_precompile_has_room(const struct kc_config *config)
{
    return config->build_max_memory >= 2 * KC_PCH_HEAP_BYTES;
}

/* Takes the spec over. NULL when out of memory. It starts once the headers prove to be large. */
struct kc_precompile *kc_precompile_new(struct kc_precompiler *precompiler, struct kc_user *user,
                                        struct kc_toolchain *toolchain, uint64_t toolkit_folders,
                                        const struct kc_digest *key,
                                        struct kc_buffer *prelude_spec);

/* Passes on what the compile was just told. Takes NULL. */
void kc_precompile_feed(struct kc_precompile *precompile, const struct kc_probe *probe,
                        struct kc_span text);

/* The compile has ended. If precompiling is due, it goes on by itself. Takes NULL. */
void kc_precompile_release(struct kc_precompile *precompile);

/* The compile was cut short, perhaps by its headers, so this stops too. Takes NULL. */
void kc_precompile_cancel(struct kc_precompile *precompile);

/*
 * Says that a build needs the header with this key, which moves it to the head of the queue. Gives
 * the list to wait on if it is half made and waits for no client, or else NULL.
 */
struct kc_list *kc_precompiler_want(struct kc_precompiler *precompiler, const struct kc_digest *key,
                                    bool background);

/* Frees the slot for a queued build with this key, unless some build needs the header. */
void kc_precompiler_yield(struct kc_precompiler *precompiler, const struct kc_digest *key);

/* Enforces the time limit of the header that is being made, and trims the cache. */
void kc_precompiler_tick(struct kc_precompiler *precompiler);

/* Stops it, and empties the cache. */
void kc_precompiler_stop(struct kc_precompiler *precompiler);
