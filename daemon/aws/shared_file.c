#include "daemon/aws/shared_file.h"

#include <errno.h>
#include <strings.h>

#include "common/base/error.h"
#include "daemon/aws/text.h"
#include "daemon/base/ini.h"

#define MAX_SETTINGS_BYTES (16 << 20)

struct parser {
    struct kc_buffer *out;
    char parent[64]; /* a key without a value, while the lines after it are indented deeper */
    size_t parent_indent;
};

void kc_shared_file_deinit(struct kc_shared_file *file)
{
    if (file->settings.data)
        explicit_bzero(file->settings.data, file->settings.size);
    kc_buffer_deinit(&file->settings);
}

static int add_line(void *context, const struct kc_ini_line *line)
{
    struct parser *parser = context;
    if (!*line->section)
        return kc_fail(KC_EINVAL, "expected a heading such as [default]");
    if (parser->out->size > MAX_SETTINGS_BYTES)
        return kc_fail(KC_EINVAL, "it holds more than %d MiB", MAX_SETTINGS_BYTES >> 20);
    if (!line->name || line->indent <= parser->parent_indent)
        parser->parent[0] = '\0';
    kc_buffer_printf(parser->out, "%s%c%s%s%s%c%s%c", line->section, 0, parser->parent,
                     *parser->parent ? "." : "", line->name ? line->name : "", 0,
                     line->name ? line->value : "", 0);
    if (line->name && !*line->value && !*parser->parent) {
        KC_TEXT_COPY(parser->parent, kc_span_text(line->name));
        parser->parent_indent = line->indent;
    }
    return kc_buffer_check(parser->out);
}

int kc_shared_file_parse(struct kc_shared_file *file, FILE *text, const char *path)
{
    return kc_ini_read(text, path, add_line, &(struct parser){.out = &file->settings});
}

int kc_shared_file_read(struct kc_shared_file *file, const char *path)
{
    FILE *text = fopen(path, "re");
    if (!text) /* a service's home may be closed to it */
        return errno == ENOENT || access(path, F_OK) < 0
                   ? 0
                   : kc_fail(KC_EINVAL, "cannot read %s: %m", path);
    int rc = kc_shared_file_parse(file, text, path);
    fclose(text);
    return rc;
}

/* After a kind, a name may be in quotes, as one with spaces must be. */
static bool is_section(const char *section, const char *kind, const char *name)
{
    if (!*kind)
        return strcmp(section, name) == 0;
    size_t size = strlen(kind);
    if (strncasecmp(section, kind, size) != 0 || strspn(section + size, " \t") == 0)
        return false;
    struct kc_span rest = kc_text_trim(kc_span_text(section + size));
    if (rest.size >= 2 && strchr("\"'", rest.data[0]) && rest.data[rest.size - 1] == rest.data[0])
        rest = KC_SPAN(rest.data + 1, rest.size - 2);
    return kc_span_equal(rest, kc_span_text(name));
}

const char *kc_shared_file_get(const struct kc_shared_file *file, const char *kind,
                               const char *name, const char *key)
{
    const char *found = NULL, *section = file->settings.data;
    while (section && section < file->settings.data + file->settings.size) {
        const char *its_key = strchr(section, '\0') + 1, *value = strchr(its_key, '\0') + 1;
        if (strcasecmp(its_key, key) == 0 && is_section(section, kind, name))
            found = value;
        section = strchr(value, '\0') + 1;
    }
    return found;
}
