/*
 * The folders whose files come and go with compilers. An extension's trace lists them, so that it
 * can match on a machine that has no compiler: see KC_FIXED_COMPILERS.
 */
#pragma once

#include "client/lib/base/words.h"
#include "client/lib/files/trace.h"

/* `headers` are the folders of -isystem. A failure marks the trace uncacheable. */
void kc_system_folders_note(struct kc_trace *trace, const struct kc_words *compilers,
                            const struct kc_words *headers, bool lacks_compiler);
