/* Which compiler a program is, and whether it is a wrapper that may read any variable. */
#pragma once

#include "client/lib/base/words.h"

/* They would build out of the trace's sight, so a command is run without them. */
#define KC_LAUNCHERS "ccache sccache distcc icecc"

enum kc_family {
    KC_FAMILY_OTHER,
    KC_FAMILY_GCC,
    KC_FAMILY_CLANG,
    KC_FAMILY_NVCC,
};

enum kc_wrapper {
    KC_WRAPPER_NONE,
    KC_WRAPPER_SHELL,  /* a shell script, whose text names each variable that it reads */
    KC_WRAPPER_OPAQUE, /* any other program that is not a known compiler */
};

/* Zeroed is a program that was not found. */
struct kc_compiler {
    struct kc_buffer path; /* its real path */
    enum kc_family family; /* going by the file's name */
    enum kc_wrapper wrapper;
    struct kc_buffer text; /* the bytes of a wrapper */
};

void kc_compiler_deinit(struct kc_compiler *compiler);

/* Finds a program as execvp() would in `folder`, but looks past links to a launcher. */
int kc_compiler_find(struct kc_compiler *out, const char *name, const char *search_path,
                     const char *folder);

/* Whether a wrapper's bytes have this word. */
bool kc_compiler_mentions(const struct kc_compiler *compiler, const char *word);

/*
 * Of the programs that a build executed (PATH fields), the first that may have read a variable
 * unknown to us, or NULL. `host` is nvcc's host compiler, or zeroed.
 */
const char *kc_compiler_find_hidden_wrapper(const struct kc_compiler *compiler,
                                            const struct kc_compiler *host,
                                            struct kc_span programs);
