#include "daemon/nvrtc/prelude.h"

#include <ctype.h>

#include "common/cuda/allowed_options.h"
#include "common/cuda/source_text.h"
#include "common/fs/paths.h"

#define PRELUDE_NAME "__kerncache_prelude.cu"

/* Of options and headers from memory, which are copied and hashed on the loop. */
#define MOST_OTHER_BYTES ((size_t)4 << 20)

/*
 * NVRTC checks for itself that a source starts with the directives that were precompiled, but is
 * silent about all that it skips. So this reads only what can draw no warning, and stops elsewhere.
 * Text ends with a NUL, as every field does.
 */

static bool holds(struct kc_span text, const char *part)
{
    return memmem(text.data, text.size, part, strlen(part)) != NULL;
}

static bool is_plain(struct kc_span text)
{
    return !holds(text, "/*") && !holds(text, "\\") && !holds(text, "??");
}

/* Returns the end of a comment that starts here, or else `at`. */
static const char *skip_comment(const char *at)
{
    if (kc_text_after(at, "//")) {
        size_t size = strcspn(at, "\r\n");
        return is_plain(KC_SPAN(at + 2, size - 2)) ? at + size : at;
    }
    const char *end = kc_text_after(at, "/*") ? strstr(at + 2, "*/") : NULL;
    return end && is_plain(KC_SPAN(at + 2, (size_t)(end - at - 1))) ? end + 2 : at;
}

static const char *skip_blanks(const char *at)
{
    return at + strspn(at, " \t");
}

/* Returns the start of the next line if this one has only a comment left, or else NULL. */
static const char *finish_line(const char *at)
{
    at = skip_blanks(skip_comment(skip_blanks(at)));
    at += *at == '\r';
    return *at == '\n' ? at + 1 : NULL;
}

/* As finish_line(), for a line that includes a header. Its name comes with its delimiters. */
static const char *take_include(const char *at, struct kc_span *header)
{
    at = kc_text_after(skip_blanks(at), "#");
    if (!at || !(at = kc_text_after(skip_blanks(at), "include")))
        return NULL;
    at = skip_blanks(at);
    if (*at != '<' && *at != '"')
        return NULL;
    char closing = *at == '<' ? '>' : '"';
    const char *end = at + 1 + strcspn(at + 1, ">\"\r\n");
    *header = KC_SPAN(at, (size_t)(end + 1 - at));
    return *end == closing && is_plain(*header) ? finish_line(end + 1) : NULL;
}

/* Without its comments and spacing, so that files which differ only in those share it. */
static void put_prelude(struct kc_buffer *out, const struct kc_spec *spec)
{
    /* The text of a program's own call reaches NVRTC as it is, and that ends it at a byte 0xFF. */
    const char *source = spec->source.data, *after_mark = kc_text_after(source, "\xef\xbb\xbf");
    if (spec->working_folder && (after_mark || holds(spec->source, "\xff")))
        return;
    for (const char *at = after_mark ? after_mark : source, *next; at; at = next) {
        struct kc_span header;
        if ((next = take_include(at, &header)))
            kc_buffer_printf(out, "#include %.*s\n", (int)header.size, header.data);
        else
            next = finish_line(at);
    }
}

/* Whether this, after the word, could be the pragma's arguments rather than a function's. */
static bool fits_pack_pragma(const char *at)
{
    if (*at != '(')
        return *at == '\\' || kc_text_after(at, "/*");
    struct kc_span first = KC_SPAN(at + 1, strcspn(at + 1, "(,)\n"));
    return holds(first, "push") || holds(first, "pop") || !memchr("(,", first.data[first.size], 2);
}

/* NVRTC 13.5 forgets #pragma pack at the end of a precompiled header. A macro may spell it. */
static bool may_pack(struct kc_span text)
{
    const char *end = text.data + text.size;
    for (const char *at = text.data; (at = memmem(at, (size_t)(end - at), "pack", 4)); at++) {
        bool starts_word = at == text.data || (!isalnum((unsigned char)at[-1]) && at[-1] != '_');
        if (starts_word && fits_pack_pragma(skip_blanks(at + 4)))
            return true;
    }
    return false;
}

bool kc_prelude_is_unsafe_with(struct kc_span text)
{
    return holds(text, "BASE_FILE") || may_pack(text);
}

bool kc_prelude_spec(struct kc_buffer *out, const struct kc_spec *spec)
{
    /* Debug info names a lambda by a count of all lines read, which skipping the prelude shifts. */
    if (kc_options_want_debug_info(spec->fields) || spec->output == KC_OUTPUT_LTOIR ||
        spec->fields.size - spec->source.size > MOST_OTHER_BYTES)
        return false;
    KC_BUFFER(prelude);
    put_prelude(&prelude, spec);
    if (prelude.size > 0 && kc_text_wants_linux_integers(spec->source))
        kc_buffer_printf(&prelude,
                         "// <stdint.h>\n"); /* so that its worker patches the same headers */
    KC_BUFFER(name);
    kc_buffer_printf(&name, "%.*s" PRELUDE_NAME, (int)(kc_path_base(spec->name) - spec->name),
                     spec->name);
    if (prelude.size == 0 || prelude.failed || name.failed)
        return false;

    struct kc_span rest = spec->fields;
    for (struct kc_field field; kc_field_next(&rest, &field);) {
        if (field.tag == KC_TAG_SOURCE)
            kc_put(out, field.tag, kc_buffer_span(&prelude));
        else if (field.tag == KC_TAG_NAME)
            kc_put(out, field.tag, kc_buffer_span(&name));
        else if (field.tag != KC_TAG_EXPRESSION)
            kc_put(out, field.tag, field.value);
    }
    return !out->failed && !kc_prelude_is_unsafe_with(kc_buffer_span(out));
}
