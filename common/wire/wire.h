/*
 * Frames and fields. A frame is a header and a body; a body is a run of fields. A field is a tag,
 * a size, that many bytes and a NUL, which lets text be used where it lies.
 */
#pragma once

#include <stdint.h>

#include "common/base/buffer.h"
#include "common/wire/protocol.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as they are");

struct kc_frame_header {
    uint8_t magic;
    uint8_t version;
    uint16_t type;
    uint32_t size;
};

struct kc_frame_header kc_frame_header(enum kc_message_type type, size_t size);
int kc_frame_check(const struct kc_frame_header *header);

struct kc_field {
    enum kc_tag tag;
    struct kc_span value;
};

/* Adds a field of `size` bytes for the caller to fill in. Returns them, or NULL. */
void *kc_put_room(struct kc_buffer *fields, enum kc_tag tag, size_t size);
void kc_put(struct kc_buffer *fields, enum kc_tag tag, struct kc_span value);
void kc_put_text(struct kc_buffer *fields, enum kc_tag tag, const char *text);
void kc_put_number(struct kc_buffer *fields, enum kc_tag tag, uint64_t number);

/* Puts a KC_E* code and its message. kc_get_error() makes them this thread's failure. */
void kc_put_error(struct kc_buffer *fields, int code, const char *text);
int kc_get_error(struct kc_span fields);

/* Takes the first field off `rest`. False at the end, and at bytes that are no field. */
bool kc_field_next(struct kc_span *rest, struct kc_field *field);

/* Takes fields off `rest` up to the first with this tag. Its data is NULL if there is none. */
struct kc_span kc_field_seek(struct kc_span *rest, enum kc_tag tag);

/* Visits the values of the fields with one tag. */
#define KC_FIELDS_EACH(value, fields, tag)                                                         \
    for (struct kc_span value##_rest = (fields), value;                                            \
         ((value) = kc_field_seek(&value##_rest, tag)).data;)

/* 0 if the bytes are whole fields and nothing else. */
int kc_fields_check(struct kc_span fields);
size_t kc_fields_count(struct kc_span fields, enum kc_tag tag);

/* These read the first field with the tag. If there is none they give NULL data, "" and 0. */
struct kc_span kc_get(struct kc_span fields, enum kc_tag tag);
const char *kc_get_text(struct kc_span fields, enum kc_tag tag);
uint64_t kc_get_number(struct kc_span fields, enum kc_tag tag);

/* The value of the field that follows the one with this tag and text; NULL data if none does. */
struct kc_span kc_get_paired(struct kc_span fields, enum kc_tag tag, const char *text);

uint64_t kc_value_number(struct kc_span value);

/* Whether a value holds no NUL, so that as a C string it is the same text. */
bool kc_value_is_text(struct kc_span value);
