#include "daemon/aws/text.h"

#include <ctype.h>
#include <stdio.h>
#include <time.h>

static const char *find_tag(struct kc_span xml, const char *slash, const char *name)
{
    char tag[64];
    int size = snprintf(tag, sizeof(tag), "<%s%s>", slash, name);
    return xml.data ? memmem(xml.data, xml.size, tag, (size_t)size) : NULL;
}

struct kc_span kc_xml_element(struct kc_span xml, const char *name, struct kc_span *rest)
{
    const char *start = find_tag(xml, "", name);
    if (!start)
        return (struct kc_span){0};
    xml = kc_span_skip(xml, (size_t)(start - xml.data) + strlen(name) + strlen("<>"));
    const char *end = find_tag(xml, "/", name);
    if (!end)
        return (struct kc_span){0};
    size_t size = (size_t)(end - xml.data);
    if (rest)
        *rest = kc_span_skip(xml, size + strlen(name) + strlen("</>"));
    return KC_SPAN(xml.data, size);
}

void kc_xml_escape(struct kc_buffer *out, const char *text)
{
    for (; *text; text++)
        kc_buffer_printf(out, strchr("&<>", *text) ? "&#%d;" : "%c", *text);
}

void kc_url_escape(struct kc_buffer *out, struct kc_span text, const char *kept)
{
    for (size_t i = 0; i < text.size; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (isalnum(byte) || (byte && (strchr("-._~", byte) || strchr(kept, byte))))
            kc_buffer_append(out, KC_SPAN_OF(byte));
        else
            kc_buffer_printf(out, "%%%02X", byte);
    }
}

static uint64_t ms_of(struct tm *parts)
{
    long offset = parts->tm_gmtoff;
    time_t seconds = timegm(parts) - offset;
    return seconds > 0 ? (uint64_t)seconds * 1000 : 0;
}

uint64_t kc_iso_time_ms(struct kc_span text)
{
    char copy[64];
    struct tm parts = {0};
    const char *rest = KC_TEXT_COPY(copy, text) ? strptime(copy, "%Y-%m-%d", &parts) : NULL;
    if (!rest || !*rest || !strchr("Tt ", *rest) || !(rest = strptime(rest + 1, "%T", &parts)))
        return 0;
    if (*rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    if (*rest && strcasecmp(rest, "z") != 0 && strcmp(rest, "UTC") != 0 &&
        (!(rest = strptime(rest, "%z", &parts)) || *rest))
        return 0;
    return ms_of(&parts);
}

uint64_t kc_http_time_ms(struct kc_span text)
{
    char copy[64];
    struct tm parts = {0};
    return KC_TEXT_COPY(copy, text) && strptime(copy, "%a, %d %b %Y %T GMT", &parts) ? ms_of(&parts)
                                                                                     : 0;
}

bool kc_text_copy(char *out, size_t room, struct kc_span text)
{
    size_t size = KC_MIN(text.size, room - 1);
    if (size > 0)
        memcpy(out, text.data, size);
    out[size] = '\0';
    return size == text.size;
}

struct kc_span kc_text_trim(struct kc_span text)
{
    while (text.size > 0 && isspace((unsigned char)text.data[0]))
        text = kc_span_skip(text, 1);
    while (text.size > 0 && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    return text;
}
