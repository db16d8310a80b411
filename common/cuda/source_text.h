/* Prepares source text, as editors save it, for a compiler. */
#pragma once

#include "common/base/buffer.h"

/* Drops a byte order mark, and refuses what NVRTC would misread, naming `path` and the line. */
int kc_text_prepare(struct kc_span *text, const char *path);

/* Whether it names a macro that depends on the clock. */
bool kc_text_uses_clock(struct kc_span text);

/* Appends a line that has the compiler take what follows for the start of the file `path`. */
void kc_text_put_line_directive(struct kc_buffer *out, const char *path);

/* Whether a source names a standard header of integer types, and so means int64_t to be long. */
bool kc_text_wants_linux_integers(struct kc_span source);
