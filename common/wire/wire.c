#include "common/wire/wire.h"

#include "common/base/error.h"

enum {
    FRAME_MAGIC = 'K',
    LOWEST_ERROR_CODE = -1000
};

struct __attribute__((packed)) field_header {
    uint16_t tag;
    uint32_t size;
};

struct kc_frame_header kc_frame_header(enum kc_message_type type, size_t size)
{
    return (struct kc_frame_header){FRAME_MAGIC, KC_PROTOCOL_VERSION, type, (uint32_t)size};
}

int kc_frame_check(const struct kc_frame_header *header)
{
    if (header->magic != FRAME_MAGIC)
        return kc_fail(KC_EPROTOCOL, "the peer does not speak kerncache's protocol");
    if (header->version != KC_PROTOCOL_VERSION)
        return kc_fail(KC_EPROTOCOL, "kerncache %s speaks protocol %d, and its peer protocol %d",
                       KC_VERSION, KC_PROTOCOL_VERSION, header->version);
    if (header->size > KC_MAX_MESSAGE_BYTES)
        return kc_fail(KC_ELIMIT, "a message of %u bytes is past the limit of %zu MiB",
                       header->size, KC_MAX_MESSAGE_BYTES >> 20);
    return 0;
}

void *kc_put_room(struct kc_buffer *fields, enum kc_tag tag, size_t size)
{
    struct field_header header = {tag, (uint32_t)size};
    fields->failed |= size > UINT32_MAX;
    char *field = kc_buffer_extend(fields, sizeof(header) + size + 1);
    if (!field)
        return NULL;
    memcpy(field, &header, sizeof(header));
    field[sizeof(header) + size] = '\0';
    return field + sizeof(header);
}

void kc_put(struct kc_buffer *fields, enum kc_tag tag, struct kc_span value)
{
    void *room = kc_put_room(fields, tag, value.size);
    if (room && value.size > 0)
        memcpy(room, value.data, value.size);
}

void kc_put_text(struct kc_buffer *fields, enum kc_tag tag, const char *text)
{
    kc_put(fields, tag, kc_span_text(text));
}

void kc_put_number(struct kc_buffer *fields, enum kc_tag tag, uint64_t number)
{
    kc_put(fields, tag, KC_SPAN_OF(number));
}

void kc_put_error(struct kc_buffer *fields, int code, const char *text)
{
    kc_put_number(fields, KC_TAG_CODE, (uint64_t)-code);
    kc_put_text(fields, KC_TAG_TEXT, text);
}

int kc_get_error(struct kc_span fields)
{
    uint64_t code = kc_get_number(fields, KC_TAG_CODE);
    kc_error_set("%s", kc_get_text(fields, KC_TAG_TEXT));
    return code > 0 && code <= -LOWEST_ERROR_CODE ? -(int)code : KC_EPROTOCOL;
}

bool kc_field_next(struct kc_span *rest, struct kc_field *field)
{
    struct field_header header;
    if (rest->size <= sizeof(header))
        return false;
    memcpy(&header, rest->data, sizeof(header));
    struct kc_span after = kc_span_skip(*rest, sizeof(header));
    if (header.size >= after.size || after.data[header.size] != '\0')
        return false;
    *field = (struct kc_field){header.tag, KC_SPAN(after.data, header.size)};
    *rest = kc_span_skip(after, (size_t)header.size + 1);
    return true;
}

struct kc_span kc_field_seek(struct kc_span *rest, enum kc_tag tag)
{
    for (struct kc_field field; kc_field_next(rest, &field);)
        if (field.tag == tag)
            return field.value;
    return (struct kc_span){0};
}

int kc_fields_check(struct kc_span fields)
{
    struct kc_field field;
    for (size_t count = 0; fields.size > 0; count++) {
        if (count == KC_MAX_FIELDS)
            return kc_fail(KC_ELIMIT, "the fields of a message are past the limit of %d",
                           KC_MAX_FIELDS);
        if (!kc_field_next(&fields, &field))
            return kc_fail(KC_EPROTOCOL, "a message holds a broken field");
    }
    return 0;
}

size_t kc_fields_count(struct kc_span fields, enum kc_tag tag)
{
    size_t count = 0;
    while (kc_field_seek(&fields, tag).data)
        count++;
    return count;
}

struct kc_span kc_get(struct kc_span fields, enum kc_tag tag)
{
    return kc_field_seek(&fields, tag);
}

const char *kc_get_text(struct kc_span fields, enum kc_tag tag)
{
    const char *text = kc_get(fields, tag).data;
    return text ? text : "";
}

uint64_t kc_get_number(struct kc_span fields, enum kc_tag tag)
{
    return kc_value_number(kc_get(fields, tag));
}

struct kc_span kc_get_paired(struct kc_span fields, enum kc_tag tag, const char *text)
{
    struct kc_field next;
    KC_FIELDS_EACH (value, fields, tag)
        if (kc_span_equal(value, kc_span_text(text)) && kc_field_next(&value_rest, &next))
            return next.value;
    return (struct kc_span){0};
}

uint64_t kc_value_number(struct kc_span value)
{
    uint64_t number = 0;
    if (value.size == sizeof(number))
        memcpy(&number, value.data, sizeof(number));
    return number;
}

bool kc_value_is_text(struct kc_span value)
{
    return value.data && strlen(value.data) == value.size;
}
