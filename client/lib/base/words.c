#include "client/lib/base/words.h"

#include <stdarg.h>
#include <stdio.h>

void kc_words_deinit(struct kc_words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free((void *)words->items);
    *words = (struct kc_words){0};
}

/* Takes `word` over. It is NULL if it could not be allocated. */
static void take(struct kc_words *words, char *word)
{
    char **items =
        word ? (char **)reallocarray((void *)words->items, words->count + 2, sizeof(*items)) : NULL;
    if (!items) {
        free(word);
        words->failed = true;
        return;
    }
    items[words->count++] = word;
    items[words->count] = NULL;
    words->items = items;
}

void kc_words_add(struct kc_words *words, struct kc_span word)
{
    take(words, strndup(word.data, word.size));
}

void kc_words_printf(struct kc_words *words, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *word;
    take(words, vasprintf(&word, format, arguments) < 0 ? NULL : word);
    va_end(arguments);
}

void kc_words_extend(struct kc_words *words, const char *const *list)
{
    KC_STRINGS_EACH (word, list)
        take(words, strdup(word));
}

void kc_words_split(struct kc_words *words, const char *text, const char *separators)
{
    for (size_t size; *(text += strspn(text, separators)); text += size) {
        size = strcspn(text, separators);
        kc_words_add(words, KC_SPAN(text, size));
    }
}

void kc_words_replace(struct kc_words *words, struct kc_words *other)
{
    other->failed |= words->failed;
    kc_words_deinit(words);
    *words = *other;
    *other = (struct kc_words){0};
}

static int compare(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void kc_words_sort(struct kc_words *words)
{
    if (words->count > 0)
        qsort((void *)words->items, words->count, sizeof(*words->items), compare);
}

bool kc_words_have(const struct kc_words *words, struct kc_span word)
{
    KC_WORDS_EACH (known, words)
        if (kc_span_equal(kc_span_text(known), word))
            return true;
    return false;
}

void kc_words_add_once(struct kc_words *words, struct kc_span word)
{
    if (!kc_words_have(words, word))
        kc_words_add(words, word);
}

const char *kc_words_find(const struct kc_words *words, const char *patterns)
{
    KC_WORDS_EACH (word, words)
        if (kc_word_matches(word, patterns))
            return word;
    return NULL;
}

const char *kc_words_value(const struct kc_words *words, const char *name)
{
    KC_WORDS_EACH (word, words) {
        const char *rest = kc_text_after(word, name);
        if (rest && *rest == '=')
            return rest + 1;
    }
    return NULL;
}

const char *const *kc_words_list(const struct kc_words *words)
{
    static const char *const empty[] = {NULL};
    return words->items ? (const char *const *)words->items : empty;
}

static bool matches(struct kc_span word, struct kc_span pattern)
{
    bool any_start = pattern.data[0] == '*';
    pattern = kc_span_skip(pattern, any_start);
    bool any_end = pattern.size > 0 && pattern.data[pattern.size - 1] == '*';
    pattern.size -= any_end;
    if (word.size < pattern.size)
        return false;
    if (any_start && any_end)
        return memmem(word.data, word.size, pattern.data, pattern.size);
    if (any_start)
        word = kc_span_skip(word, word.size - pattern.size);
    return kc_span_equal(any_end ? KC_SPAN(word.data, pattern.size) : word, pattern);
}

bool kc_word_matches(const char *word, const char *patterns)
{
    struct kc_span text = kc_span_text(word);
    for (size_t size; *(patterns += *patterns == ' '); patterns += size) {
        size = (size_t)(strchrnul(patterns, ' ') - patterns);
        if (matches(text, KC_SPAN(patterns, size)))
            return true;
    }
    return false;
}
