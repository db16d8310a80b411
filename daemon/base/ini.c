#include "daemon/base/ini.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/error.h"

#define LONGEST_LINE 8191
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static int check_line(const char *line, size_t size)
{
    const char *carriage_return = strchr(line, '\r');
    if (strlen(line) != size)
        return kc_fail(KC_EINVAL, "it holds a NUL byte; save the file as UTF-8, not UTF-16");
    if (carriage_return && carriage_return[strspn(carriage_return, " \t\r\n")])
        return kc_fail(KC_EINVAL, "its lines end in CR alone; save it with LF or CRLF");
    if (size > LONGEST_LINE)
        return kc_fail(KC_EINVAL, "the line is longer than %d bytes", LONGEST_LINE);
    return 0;
}

/* Ends the text at `end` or at the blanks before that, and skips those at its start. */
static char *trim(char *text, char *end)
{
    while (end > text && isspace((unsigned char)end[-1]))
        end--;
    *end = '\0';
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

static char *without_comment(char *line)
{
    char *end = line;
    while (*end && !(strchr(";#", *end) && (end == line || isspace((unsigned char)end[-1]))))
        end++;
    return trim(line, end);
}

static int read_line(char *line, char *section, kc_ini_line_fn *take, void *context)
{
    struct kc_ini_line parts = {section, .indent = strspn(line, " \t")};
    line = without_comment(line);
    if (!*line)
        return 0;
    char *end = strpbrk(line, *line == '[' ? "]" : "=:");
    if (!end)
        return kc_fail(KC_EINVAL, "expected [section] or key = value");
    if (*line == '[') {
        snprintf(section, LONGEST_LINE, "%s", trim(line + 1, end));
    } else {
        parts.value = trim(end + 1, end + 1 + strlen(end + 1));
        parts.name = trim(line, end);
    }
    return take(context, &parts);
}

int kc_ini_read(FILE *file, const char *path, kc_ini_line_fn *take, void *context)
{
    char section[LONGEST_LINE] = "";
    KC_CLEANUP(kc_freep) char *line = NULL;
    size_t capacity = 0, mark_size = strlen(BYTE_ORDER_MARK);
    ssize_t size;
    for (int number = 1; (size = getline(&line, &capacity, file)) >= 0; number++) {
        bool marked = number == 1 && strncmp(line, BYTE_ORDER_MARK, mark_size) == 0;
        int rc = check_line(line, (size_t)size);
        if (rc == 0)
            rc = read_line(marked ? line + mark_size : line, section, take, context);
        if (rc < 0)
            return kc_fail(rc, "%s:%d: %s", path, number, kc_error_message());
    }
    return feof(file) ? 0 : kc_fail(KC_EINVAL, "cannot read %s: %m", path);
}
