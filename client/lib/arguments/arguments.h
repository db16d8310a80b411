/* What the words of a compiler's command line mean for a cache: gcc's, clang's and nvcc's. */
#pragma once

#include "client/lib/base/words.h"

/* Options whose point is a file besides the output. */
#define KC_SIDE_FILE_OPTIONS                                                                       \
    "-keep --keep -save-temps --save-temps -coverage --coverage -ftest-coverage -fprofile-arcs "   \
    "-fprofile-generate -fprofile-use -fbranch-probabilities -gsplit-dwarf -fauto-profile "        \
    "-fprofile-instr-* -fprofile-sample-use -fcs-profile-generate"

/* Options that name a file of further options, which may say anything. */
#define KC_NVCC_OPTION_FILES "-optf --options-file"
#define KC_OPTION_FILES "@* " KC_NVCC_OPTION_FILES

#define KC_HEADER_FILES "*.h *.hh *.hpp *.hxx *.h++ *.H"

/* In the order in which folders are numbered. */
enum kc_folder_role {
    KC_FOLDER_SYSTEM,
    KC_FOLDER_SOURCE,
    KC_FOLDER_INCLUDE,
    KC_FOLDER_OTHER,
};

struct kc_folder_argument {
    enum kc_folder_role role;
    struct kc_span folder; /* within the word */
};

/* Whether word `index` is `source` or a folder to search, by an absolute path. */
bool kc_argument_is_folder(struct kc_folder_argument *out, const struct kc_words *words,
                           size_t index, const char *source);

/*
 * Adds the options in a text, with those that it passes on to other programs, as in -Xcompiler=-g
 * and -Wl,-T,script. An option and its value become two.
 */
void kc_arguments_split(struct kc_words *options, const char *text);

/* Whether word `index` is for another program, as the one after -Xlinker is. */
bool kc_argument_is_passed_on(const struct kc_words *argv, size_t index);

/* The first word that is for the compiler itself and matches, or NULL. */
const char *kc_arguments_find_own(const struct kc_words *argv, const char *patterns);

/*
 * If word `index` has the value of one of these options, that part of it. Otherwise NULL. After a
 * short option, gcc and clang take the rest of the word, and nvcc what follows a "=".
 */
const char *kc_argument_value(const struct kc_words *argv, size_t index, const char *options,
                              bool is_nvcc);

/* Whether word `index` names a source, or any file to compile or link. */
bool kc_argument_is_source(const struct kc_words *argv, size_t index);
bool kc_argument_is_input(const struct kc_words *argv, size_t index);

/* The index of the first source, or 0 if there is none. */
size_t kc_arguments_find_source(const struct kc_words *argv);

/* Of options that kc_arguments_split() gave. */
bool kc_arguments_have_relative_path(const struct kc_words *options);
bool kc_arguments_want_debug_info(const struct kc_words *options);
bool kc_arguments_want_full_debug_info(const struct kc_words *options); /* not just lines */

/* The word after the last of these options, or NULL. */
const char *kc_arguments_value(const struct kc_words *options, const char *patterns);
