/* NVRTC, opened at run time. The few declarations here spare the build a CUDA toolkit. */
#pragma once

#include "common/base/buffer.h"

enum {
    KC_NVRTC_OUT_OF_MEMORY = 1,
    KC_NVRTC_INVALID_OPTION = 5,
    KC_NVRTC_COMPILATION = 6,
};

struct kc_nvrtc_program;

/* A pair of functions that give one kind of output. */
struct kc_nvrtc_output {
    int (*size)(struct kc_nvrtc_program *, size_t *);
    int (*get)(struct kc_nvrtc_program *, char *);
};

struct kc_nvrtc {
    unsigned version;  /* 1000 * major + 10 * minor */
    bool has_no_cache; /* takes --no-cache */

    const char *(*error_string)(int);
    int (*create)(struct kc_nvrtc_program **, const char *, const char *, int, const char *const *,
                  const char *const *);
    int (*destroy)(struct kc_nvrtc_program **);
    int (*add_expression)(struct kc_nvrtc_program *, const char *);
    int (*compile)(struct kc_nvrtc_program *, int, const char *const *);
    int (*lowered_name)(struct kc_nvrtc_program *, const char *, const char **);
    int (*set_pch_heap_size)(size_t); /* NULL before 12.8 */
    struct kc_nvrtc_output log;
    struct kc_nvrtc_output outputs[3]; /* by enum kc_output; NULL where this version has none */
};

/*
 * Loads the library, checks that its reads arrive in files.c, and describes it in the fields of a
 * READY message. It is never unloaded.
 */
int kc_nvrtc_load(struct kc_nvrtc *out, struct kc_buffer *ready, const char *library,
                  const char *builtins);

/* Whether the files that a READY message describes are still the same. */
bool kc_nvrtc_is_unchanged(struct kc_span ready);
