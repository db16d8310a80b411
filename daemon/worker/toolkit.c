#include "daemon/worker/toolkit.h"

#include <fnmatch.h>

#include "common/wire/protocol.h"

#define STDINT KC_FIXED_STANDARD "/stdint.h"

static const char integer_headers[] =
    "*/@(cuda/std/cstdint|cstdint_prelude.h|cuda_pipeline_helpers.h|cuda_awbarrier_helpers.h)";
static const char integer_definition[] =
    "*( )@(typedef * ?(u)int*_t|using ?(u)int*_t+( )= *|_LIBCUDACXX_ADDITIONAL_INTS?+([0-9])?);";

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

bool kc_is_no_stand_in(const char *path)
{
    const char *name = kc_text_after(path, KC_FIXED_STANDARD "/");
    return name && strchr(name, '/') && !kc_text_after(name, "sys/");
}

static void replace_lines(struct kc_buffer *patched, const char *text, const char *pattern,
                          const char *replacement)
{
    KC_BUFFER(line);
    for (size_t size; *text; text += size + (text[size] == '\n')) {
        size = strcspn(text, "\n");
        kc_buffer_truncate(&line, 0);
        kc_buffer_append(&line, KC_SPAN(text, size));
        const char *old = kc_buffer_text(&line);
        kc_buffer_printf(patched, "%s\n", matches(pattern, old) ? replacement : old);
    }
}

void kc_toolkit_patch(enum kc_integers *integers, const char *path, const char *text,
                      struct kc_buffer *patched)
{
    if (kc_text_after(path, KC_FIXED_STANDARD "/")) {
        if (*integers == KC_INTEGERS_OPEN)
            *integers = KC_INTEGERS_LINUX;
        if (*integers == KC_INTEGERS_TOOLKIT && strcmp(path, STDINT) == 0)
            kc_buffer_printf(patched, "#define __KC_TOOLKIT_INTEGERS\n#line 1\n%s", text);
    } else if (matches(integer_headers, path)) {
        if (*integers == KC_INTEGERS_LINUX)
            replace_lines(patched, text, integer_definition, "#include \"" STDINT "\"");
        else
            *integers = KC_INTEGERS_TOOLKIT;
    } else if (matches("*/cuda.h", path)) {
        /* Kernels want its types. NVRTC refuses even the declaration of a host function. */
        replace_lines(patched, text, "#define CUDAAPI", "#define CUDAAPI __device__");
    }
}
