/* The short texts of /proc and /sys. */
#pragma once

#include <stdint.h>

#include "common/base/buffer.h"

/* Replaces `text`, and gives it. A file that cannot be read is empty. */
const char *kc_text_file_read(struct kc_buffer *text, const char *folder, const char *name);

/* What follows `label` at the start of a line, or "". */
const char *kc_text_file_value(const char *text, const char *label);
uint64_t kc_text_file_number(const char *text, const char *label);
