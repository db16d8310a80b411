/* A JSON string holds UTF-8, and sources and paths are any bytes. These convert between the two. */
#pragma once

#include <jansson.h>

#include "client/lib/base/words.h"

/* A string or, for bytes that no string can hold, {"hex": "..."}. NULL without memory. */
json_t *kc_json_from_word(struct kc_span bytes);

/* A word or, for several lines, a list of words, which reads and compares better. */
json_t *kc_json_from_text(struct kc_span bytes);

/* Appends the bytes of a word or a text. False if the value is neither. */
bool kc_json_get_bytes(struct kc_buffer *out, const json_t *value);

/* Declares a buffer with the bytes of an object's member, which is empty if there is none. */
#define KC_JSON_MEMBER(name, object, key)                                                          \
    KC_BUFFER(name);                                                                               \
    kc_json_get_bytes(&(name), json_object_get(object, key))

/* Adds the words of a list, which may be NULL. */
void kc_json_get_words(struct kc_words *out, const json_t *list);
