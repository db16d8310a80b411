/* What a build is for. Counts and listings go by it, and no key depends on it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum kc_kind {
    KC_KIND_NVRTC,
    KC_KIND_EXTENSION, /* with its objects and its precompiled header */
    KC_KIND_COMMAND,   /* also nvcc in NVRTC's place, and a caller's own recipe */
    KC_KIND_TRITON,
    KC_KIND_GRAPH,
    KC_KIND_TUNING,
    KC_KIND_REPAIR, /* what `kerncache repair` keeps */
};

#define KC_KIND_COUNT (KC_KIND_REPAIR + 1)

/* What a hit adds to the time saved. A graph's time includes that of other graphs and of builds. */
static inline uint64_t kc_kind_saved_ms(enum kc_kind kind, uint64_t cost_ms)
{
    return kind == KC_KIND_GRAPH ? 0 : cost_ms;
}

/* A value is stored without a lease, and replaces the one before it. Nobody waits for one. */
static inline bool kc_kind_is_value(enum kc_kind kind)
{
    return kind == KC_KIND_GRAPH || kind == KC_KIND_TUNING || kind == KC_KIND_REPAIR;
}

/* As in "nvrtc". A kind travels and is stored as its name. */
const char *kc_kind_name(enum kc_kind kind);

/* False, and `out` is left alone, if no kind has that name. */
bool kc_kind_parse(enum kc_kind *out, const char *name);

/* The kind of that name. Release 0.1.0 names none, so then it is told from the entry's name. */
enum kc_kind kc_kind_of(const char *name, bool is_by_nvrtc, const char *entry_name);
