/* The kinds of reason for a miss, as the stats count them. */
#pragma once

#define KC_CAUSES(X)                                                                               \
    X(KC_CAUSE_NEW, "new")                                                                         \
    X(KC_CAUSE_SOURCE, "source")                                                                   \
    X(KC_CAUSE_HEADER, "header")                                                                   \
    X(KC_CAUSE_OPTION, "option")                                                                   \
    X(KC_CAUSE_TOOLCHAIN, "toolchain")                                                             \
    X(KC_CAUSE_ARCH, "arch")                                                                       \
    X(KC_CAUSE_EVICTED, "evicted")                                                                 \
    X(KC_CAUSE_FAILED, "failed")

enum kc_cause {
#define KC_CAUSE_VALUE(name, text) name,
    KC_CAUSES(KC_CAUSE_VALUE)
#undef KC_CAUSE_VALUE
    KC_CAUSE_COUNT
};

static inline const char *kc_cause_name(enum kc_cause cause)
{
#define KC_CAUSE_TEXT(name, text) text,
    return (const char *const[]){KC_CAUSES(KC_CAUSE_TEXT)}[cause];
#undef KC_CAUSE_TEXT
}
