#include "client/lib/arguments/response_files.h"

#include <ctype.h>

#include "client/lib/arguments/arguments.h"
#include "common/base/checksum.h"
#include "common/base/error.h"
#include "common/fs/stamp.h"

#define MAX_FILES 64 /* which also ends a file that names itself */
#define MAX_FILE_BYTES ((size_t)4 << 20)

void kc_response_files_deinit(struct kc_response_files *files)
{
    kc_words_deinit(&files->paths);
    kc_buffer_deinit(&files->ambiguous);
}

/* The compilers agree on white space and on double quotes around something, and on nothing else. */
bool kc_response_file_split(struct kc_words *out, struct kc_span text)
{
    KC_BUFFER(word);
    bool is_plain = !memmem(text.data, text.size, "\"\"", 2) &&
                    !memmem(text.data, KC_MIN(text.size, 3), "\xef\xbb\xbf", 3);
    char quote = 0;
    for (size_t i = 0; i <= text.size; i++) {
        char c = (char)(i < text.size ? text.data[i] : 0);
        is_plain &= i == text.size ? !quote : !strchr("\\'\v\f", c) && !(quote && c == '\n');
        if (c == '\\' && i + 1 < text.size) {
            kc_buffer_append(&word, KC_SPAN(text.data + ++i, 1));
        } else if (c && (quote ? c == quote : c == '"' || c == '\'')) {
            quote = (char)(quote ? 0 : c);
        } else if (c && (quote || !isspace((unsigned char)c))) {
            kc_buffer_append(&word, KC_SPAN_OF(c));
        } else if (word.size > 0) {
            kc_words_add(out, kc_buffer_span(&word));
            kc_buffer_truncate(&word, 0);
        }
    }
    out->failed |= word.failed;
    return is_plain;
}

// NOLINTBEGIN(misc-no-recursion): MAX_FILES bounds the depth.
static int expand_file(struct kc_words *out, struct kc_response_files *files, const char *name,
                       const char *folder)
{
    if (files->paths.count == MAX_FILES)
        return kc_fail(KC_ELIMIT, "its response files are past the limit of %d", MAX_FILES);
    kc_words_printf(&files->paths, "%s%s%s", name[0] == '/' ? "" : folder,
                    name[0] == '/' ? "" : "/", name);
    if (files->paths.failed)
        return kc_fail_memory();

    KC_BUFFER(text);
    struct kc_stamp stamp;
    int rc =
        kc_stamp_load(&stamp, files->paths.items[files->paths.count - 1], &text, MAX_FILE_BYTES);
    if (rc < 0 || stamp.state != KC_FILE_REGULAR)
        return rc < 0 ? rc : kc_fail(KC_ENOENT, "its response file %s is no readable file", name);
    kc_checksum_add(&files->checksum, kc_buffer_span(&text));
    KC_WORDS(words);
    if (!kc_response_file_split(&words, kc_buffer_span(&text)))
        kc_buffer_append(&files->ambiguous, KC_SPAN(text.data, text.size + 1));
    return kc_response_files_expand(out, files, &words, folder);
}

int kc_response_files_expand(struct kc_words *out, struct kc_response_files *files,
                             const struct kc_words *argv, const char *folder)
{
    int rc = 0;
    for (size_t i = 0; i < argv->count && rc == 0; i++) {
        const char *word = argv->items[i];
        const char *list = kc_argument_value(argv, i, KC_NVCC_OPTION_FILES, true);
        KC_WORDS(names);
        if (list)
            kc_words_split(&names, list, ",");
        else if (word[0] == '@' && !kc_argument_is_passed_on(argv, i))
            kc_words_add(&names, kc_span_text(word + 1));
        else if (!kc_word_matches(word, KC_NVCC_OPTION_FILES) || i + 1 == argv->count)
            kc_words_add(out, kc_span_text(word));
        for (size_t n = 0; n < names.count && rc == 0; n++)
            rc = expand_file(out, files, names.items[n], folder);
        out->failed |= names.failed;
    }
    return rc == 0 && (out->failed || argv->failed || files->ambiguous.failed) ? kc_fail_memory()
                                                                               : rc;
}
// NOLINTEND(misc-no-recursion)
