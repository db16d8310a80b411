/* Lists of strings, as a command line and an environment are. */
#pragma once

#include "common/base/buffer.h"

/* It owns its strings. A failed allocation sticks, as in a buffer. Zeroed is empty. */
struct kc_words {
    char **items;
    size_t count;
    bool failed;
};

#define KC_WORDS(name) KC_CLEANUP(kc_words_deinit) struct kc_words name = {0}

/* A NULL-terminated list of these strings. */
#define KC_STRINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

#define KC_STRINGS_EACH(word, list)                                                                \
    for (const char *const *word##_at = (list), *word; word##_at && ((word) = *word##_at);         \
         word##_at++)
#define KC_WORDS_EACH(word, words) KC_STRINGS_EACH (word, kc_words_list(words))

void kc_words_deinit(struct kc_words *words);

void kc_words_add(struct kc_words *words, struct kc_span word);
void kc_words_printf(struct kc_words *words, const char *format, ...) KC_PRINTF(2, 3);

/* `list` is NULL-terminated, or NULL. */
void kc_words_extend(struct kc_words *words, const char *const *list);

/* Adds the pieces of `text` between separators, but for empty ones. */
void kc_words_split(struct kc_words *words, const char *text, const char *separators);

/* Frees `words`, and moves `other` into its place. */
void kc_words_replace(struct kc_words *words, struct kc_words *other);

void kc_words_sort(struct kc_words *words);
bool kc_words_have(const struct kc_words *words, struct kc_span word);
void kc_words_add_once(struct kc_words *words, struct kc_span word);

/* The first word that kc_word_matches(), or NULL. */
const char *kc_words_find(const struct kc_words *words, const char *patterns);

/* Of a list of NAME=VALUE, the value for this name, or NULL. */
const char *kc_words_value(const struct kc_words *words, const char *name);

/* NULL-terminated. */
const char *const *kc_words_list(const struct kc_words *words);

/* `patterns` are separated by spaces. A * at the start or the end of one stands for any text. */
bool kc_word_matches(const char *word, const char *patterns);
