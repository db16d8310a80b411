#include "common/cuda/source_text.h"

#include "common/base/error.h"

static bool starts_with(struct kc_span text, const char *mark)
{
    return text.size >= strlen(mark) && memcmp(text.data, mark, strlen(mark)) == 0;
}

static size_t line_of(struct kc_span text, const char *position)
{
    size_t line = 1;
    for (const char *at = text.data; at < position; at++)
        line += *at == '\n';
    return line;
}

int kc_text_prepare(struct kc_span *text, const char *path)
{
    static const char utf8_mark[] = "\xef\xbb\xbf";
    if (starts_with(*text, utf8_mark))
        *text = kc_span_skip(*text, strlen(utf8_mark));

    const char *nul = memchr(text->data, '\0', text->size);
    bool alternating = nul && nul - text->data < 2 && nul + 2 < text->data + text->size && !nul[2];
    if (starts_with(*text, "\xff\xfe") || starts_with(*text, "\xfe\xff") || alternating)
        return kc_fail(KC_EBUILD, "%s: error: the file is in UTF-16; save it as UTF-8", path);

    /* NVRTC takes a NUL for the end of a text from memory, and reports success. */
    if (nul)
        return kc_fail(KC_EBUILD, "%s(%zu): error: the file holds a NUL byte", path,
                       line_of(*text, nul));

    /* NVRTC reads such a file as one line, which is often a comment. nvcc can build it. */
    if (text->size > 1 && !memchr(text->data, '\n', text->size) &&
        memchr(text->data, '\r', text->size - 1))
        return kc_fail(KC_EBUILD, "%s: error: its lines end in CR alone; save it with LF", path);
    return 0;
}

bool kc_text_uses_clock(struct kc_span text)
{
    static const char *const macros[] = {"__DATE__", "__TIME__", "__TIMESTAMP__"};
    for (size_t i = 0; i < KC_COUNT(macros); i++)
        if (memmem(text.data, text.size, macros[i], strlen(macros[i])))
            return true;
    return false;
}

void kc_text_put_line_directive(struct kc_buffer *out, const char *path)
{
    kc_buffer_printf(out, "#line 1 \"");
    for (; *path; path++)
        kc_buffer_printf(out, strchr("\"\\\n\r\xff", *path) ? "\\%03o" : "%c",
                         (unsigned char)*path);
    kc_buffer_printf(out, "\"\n");
}

bool kc_text_wants_linux_integers(struct kc_span source)
{
    static const char *const names[] = {"<stdint.h>", "<cstdint>", "<inttypes.h>", "<cinttypes>"};
    for (size_t i = 0; i < KC_COUNT(names); i++)
        if (memmem(source.data, source.size, names[i], strlen(names[i])))
            return true;
    return false;
}
