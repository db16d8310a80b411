#pragma once

#include "common/base/span.h"

/*
 * 0 if one word of NVRTC's command line is known to touch no file besides headers and to leave the
 * architecture alone. Anything else is refused by name, since its effects are not known.
 */
int kc_option_check(const char *option);

/* What the option passes on to ptxas, or NULL if it is another. */
const char *kc_option_ptxas_words(const char *option);

/* Whether any OPTION field asks for line info or debug info, which spell paths out. */
bool kc_options_want_debug_info(struct kc_span fields);

/* Whether any asks for LTO-IR, which names the working directory too. */
bool kc_options_want_ltoir(struct kc_span fields);
