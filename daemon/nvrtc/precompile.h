/*
 * Making a precompiled header, for a compile that needed one and in a slot that nobody else
 * wants. Its worker gets the prelude and the same answers as that compile, and never the rest of
 * the source: entries serve other users, so nothing may shape one but its own request and trace.
 */
#pragma once

#include "daemon/cache/trace.h"
#include "daemon/lookup/lookup.h"

/* Whether a worker's memory limit is large enough to set NVRTC's heap for these headers aside. */
static inline bool kc_precompile_has_room(const struct kc_config *config)
{
    return config->build_max_memory >= 2 * KC_PCH_HEAP_BYTES;
}

/* Takes the spec over. NULL when out of memory. It starts once the headers prove to be large. */
struct kc_precompile *kc_precompile_new(struct kc_builds *builds, struct kc_user *user,
                                        struct kc_toolchain *toolchain, uint64_t toolkit_folders,
                                        const struct kc_digest *key,
                                        struct kc_buffer *prelude_spec);

/* Passes on what the compile was just told. Takes NULL. */
void kc_precompile_feed(struct kc_precompile *precompile, const struct kc_probe *probe,
                        struct kc_span text);

/* The compile has run its course. If precompiling is due, it goes on by itself. Takes NULL. */
void kc_precompile_release(struct kc_precompile *precompile);

/* The compile was cut short, and its headers may be why. Takes NULL. */
void kc_precompile_cancel(struct kc_precompile *precompile);

/*
 * A build could use the header with this key, so making it can no longer wait for an idle slot.
 * Returns the list to wait on if it is nearly made and depends on no client, or else NULL.
 */
struct kc_list *kc_precompile_want(struct kc_builds *builds, const struct kc_digest *key,
                                   bool background);

/* A build with this key found no slot. It gets that of a header which nobody has wanted yet. */
void kc_precompile_yield(struct kc_builds *builds, const struct kc_digest *key);

/* For the one that is under way, if any. */
void kc_precompile_tick(struct kc_builds *builds);
void kc_precompile_stop(struct kc_builds *builds);
