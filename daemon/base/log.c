#include "daemon/base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "common/base/buffer.h"

#define LONGEST_MESSAGE 2048

void kc_log(int level, const char *format, ...)
{
    int saved_errno = errno;
    char message[LONGEST_MESSAGE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    KC_BUFFER(line);
    if (getenv("JOURNAL_STREAM")) {
        kc_buffer_printf(&line, "<%d>", level);
    } else {
        char now[32];
        time_t seconds = time(NULL);
        strftime(now, sizeof(now), "%FT%TZ", gmtime_r(&seconds, &(struct tm){0}));
        kc_buffer_printf(&line, "%s kerncached: ", now);
    }
    for (const char *at = message; *at; at++) {
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            kc_buffer_printf(&line, "\\x%02x", (unsigned char)*at);
        else
            kc_buffer_append(&line, KC_SPAN(at, 1));
    }
    kc_buffer_append(&line, kc_span_text("\n"));
    fputs(kc_buffer_text(&line), stderr);
    errno = saved_errno;
}
