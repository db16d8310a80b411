#include "common/base/utf8.h"

#include <iconv.h>
#include <stdint.h>

void kc_utf8_sanitize(struct kc_buffer *out, const char *text)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-8");
    if ((intptr_t)converter == -1) {
        out->failed = true;
        return;
    }
    char *rest = (char *)text;
    for (size_t left = strlen(text); left > 0;) {
        size_t room = left;
        char *to = kc_buffer_extend(out, room);
        if (!to)
            break;
        iconv(converter, &rest, &left, &to, &room);
        kc_buffer_truncate(out, out->size - room);
        if (left > 0) {
            kc_buffer_append(out, kc_span_text("\xef\xbf\xbd"));
            rest++;
            left--;
        }
    }
    iconv_close(converter);
}
