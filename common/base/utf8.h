#pragma once

#include "common/base/buffer.h"

/* Appends text for JSON, which takes only UTF-8: every other byte becomes U+FFFD. */
void kc_utf8_sanitize(struct kc_buffer *out, const char *text);
