/* The forms of text in AWS's requests and answers. */
#pragma once

#include <stdint.h>

#include "common/base/buffer.h"

/*
 * The content of the first <name> in `xml`, whose data is NULL if there is none. Entities are left
 * as they are. `rest`, unless NULL, gets what follows the element.
 */
struct kc_span kc_xml_element(struct kc_span xml, const char *name, struct kc_span *rest);

void kc_xml_escape(struct kc_buffer *out, const char *text);

/* Percent-encodes as a signature wants it: all but the unreserved characters and those of `kept`.
 */
void kc_url_escape(struct kc_buffer *out, struct kc_span text, const char *kept);

/* Since 1970, or 0 if it is no such time. */
uint64_t kc_iso_time_ms(struct kc_span text);
uint64_t kc_http_time_ms(struct kc_span text);

/* Copies text and adds a NUL. If it does not fit, the result is false and the copy is cut. */
bool kc_text_copy(char *out, size_t room, struct kc_span text);

#define KC_TEXT_COPY(array, text) kc_text_copy(array, sizeof(array), text)

struct kc_span kc_text_trim(struct kc_span text);
