/*
 * Which variables can change what a compiler builds. A known compiler gets only those, so no other
 * can change it unnoticed. A wrapper and a launched command get all, and what they may read counts.
 */
#pragma once

#include "client/lib/command/compiler.h"

/* These hold options, which count as those of the command line do. */
#define KC_OPTION_VARIABLES                                                                        \
    "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "CUDAFE_FLAGS", "PTXAS_FLAGS", "CCC_OVERRIDE_OPTIONS"

/* The lists of folders that count by what they resolve to. */
enum kc_search {
    KC_SEARCH_PROGRAMS,
    KC_SEARCH_LIBRARIES,
    KC_SEARCH_HEADERS, /* this one and the rest are include paths */
    KC_SEARCH_C_HEADERS,
    KC_SEARCH_CXX_HEADERS,
    KC_SEARCH_COUNT,
};

struct kc_environment {
    struct kc_words given;         /* all of the caller's, as NAME=VALUE */
    struct kc_words counted;       /* those in the key, sorted */
    struct kc_words include_paths; /* those variables, absolute and without empty folders */
    bool is_wrapped;
    bool has_relative_folder; /* in an include path or LIBRARY_PATH, of a launched command */
    bool is_launched, links;  /* of its command */
};

void kc_environment_deinit(struct kc_environment *environment);

/*
 * Fills in the lists from `given`. `host` is nvcc's host compiler, or zeroed, and `options` are the
 * command's, as kc_arguments_split() gives them.
 */
void kc_environment_select(struct kc_environment *environment, const struct kc_compiler *compiler,
                           const struct kc_compiler *host, const struct kc_words *options,
                           const char *folder);

/* Whether a variable is set to something other than "" and "0". */
bool kc_environment_is_on(const struct kc_environment *environment, const char *name);

const char *kc_search_variable(enum kc_search search);

/* The folders of that variable, or those that are searched in its absence. */
const char *kc_environment_search_path(const struct kc_environment *environment,
                                       enum kc_search search);

/* Adds what a build gets. It searches the `first` folders before those that it was given. */
void kc_environment_for_build(struct kc_words *out, const struct kc_environment *environment,
                              const struct kc_buffer first[KC_SEARCH_COUNT]);

/* Adds what another process must be given to come to the same key. */
void kc_environment_for_manifest(struct kc_words *out, const struct kc_environment *environment);

/* Whether a folder holds anything but what builds leave behind. */
bool kc_folder_has_inputs(const char *path);
